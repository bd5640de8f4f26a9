//! The tools.

mod bash;
mod children;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod inspect_file;
mod interact;
mod notebook;
mod python;
mod read_output;
mod session;
mod trace;
mod vm;

pub(crate) use bash::BanList;

use crate::tool::AnyTool;

/// Every tool, in the order in which clients list them.
pub(crate) fn all() -> Vec<Box<dyn AnyTool>> {
    vec![
        Box::new(bash::Bash),
        Box::new(python::Python),
        Box::new(trace::TraceTool),
        Box::new(trace::TraceQuery),
        Box::new(notebook::NotebookEdit),
        Box::new(notebook::NotebookRun),
        Box::new(vm::ResolveStrings),
        Box::new(vm::Invoke),
        Box::new(vm::GetField),
        Box::new(vm::SetField),
        Box::new(vm::RunClinit),
        Box::new(vm::Eval),
        Box::new(vm::Inspect),
        Box::new(interact::Interact),
        Box::new(read_output::ReadOutput),
        Box::new(session::SessionTool),
        Box::new(inspect_file::InspectFile),
    ]
}
