//! Class initialisation (JVMS 5.5), and undoing one that a limit cut short.

use super::define::MIRROR_STATICS;
use super::{ClassId, Fault, Initialization, Machine, Outcome, Status, java};
use crate::classfile::{Constant, flags};
use crate::heap::{Access, Ref};

impl Machine {
    pub(crate) fn initialize(&mut self, class: ClassId) -> Outcome<()> {
        loop {
            match self[class].state {
                Initialization::Done | Initialization::Skipped => return Ok(()),
                Initialization::Running(thread) if thread == self.threads.current => return Ok(()),
                Initialization::Running(_) if self.halt.is_some() => return Err(self.halt_fault()),
                Initialization::Running(_) => self.wait_in_host(Status::AwaitingClass(class))?,
                Initialization::Failed(cause) => {
                    let message = format!("Could not initialize class {}", self[class].java_name());
                    return Err(self.error_with_cause(java::NO_CLASS_DEF, Some(&message), cause));
                }
                Initialization::Pending => return self.nested(|machine| machine.initialize_now(class)),
            }
        }
    }

    fn initialize_now(&mut self, class: ClassId) -> Outcome<()> {
        self[class].state = Initialization::Running(self.threads.current);
        self.initializing.push(class);
        let outcome = self.run_initializer(class);
        self.initializing.retain(|&other| other != class);
        let state = match outcome {
            Ok(state) => state,
            Err(Fault::Throw(thrown)) if !self.is_limit(thrown) => Initialization::Failed(self.record_failure(thrown)),
            Err(_) => Initialization::Pending,
        };
        self[class].state = state;
        let linked = self.provisional.extract_if(.., |(owner, _)| *owner == class);
        let linked: Vec<_> = linked.map(|(_, undo)| undo).collect();
        match state {
            Initialization::Done if self[class].is_guest() => self.scope.initialized.push(class),
            Initialization::Done => {}
            _ => self.undo(linked),
        }
        match state {
            Initialization::Skipped => self.scope.skipped.push(class),
            Initialization::Pending => self.reset(class),
            _ => {}
        }
        outcome.map(drop).map_err(|fault| match fault {
            Fault::Throw(thrown) if !self.inherits(self.class_of(thrown), java::ERROR) => {
                self.error_with_cause(java::INITIALIZER, None, thrown)
            }
            fault => fault,
        })
    }

    /// Whether an exception says that the VM ran out of something, not that the initialiser is wrong.
    pub(super) fn is_limit(&self, thrown: Ref) -> bool {
        let name = &*self[self.class_of(thrown)].name;
        self.halt.is_some() || matches!(name, java::OUT_OF_MEMORY | java::STACK_OVERFLOW)
    }

    fn run_initializer(&mut self, class: ClassId) -> Outcome<Initialization> {
        self.assign_constants(class)?;
        if !self[class].is_interface() {
            if let Some(parent) = self[class].parent {
                self.initialize(parent)?;
            }
            let mut interfaces = Vec::new();
            self.interfaces_with_defaults(class, &mut Vec::new(), &mut interfaces);
            interfaces.into_iter().try_for_each(|interface| self.initialize(interface))?;
        }
        let Some(initializer) = self.declared_method(class, "<clinit>", "()V") else { return Ok(Initialization::Done) };
        if self.is_deferred(class) {
            return Ok(Initialization::Skipped);
        }
        self.call(initializer, &[])?;
        Ok(if self.is_mocked(initializer) { Initialization::Skipped } else { Initialization::Done })
    }

    fn interfaces_with_defaults(&self, class: ClassId, seen: &mut Vec<ClassId>, found: &mut Vec<ClassId>) {
        let mut path = vec![(class, 0)];
        while let Some((current, next)) = path.pop() {
            if let Some(&interface) = self[current].interfaces.get(next) {
                path.push((current, next + 1));
                if !seen.contains(&interface) {
                    seen.push(interface);
                    path.push((interface, 0));
                }
            } else if current != class
                && self[current].methods.iter().any(|&it| !self[it].has(flags::ABSTRACT | flags::STATIC))
            {
                found.push(current);
            }
        }
    }

    fn assign_constants(&mut self, class: ClassId) -> Outcome<()> {
        let Some(file) = self[class].file.clone() else { return Ok(()) };
        for (member, id) in file.fields.iter().zip(self[class].fields.clone()) {
            let Some(index) = file.constant_value(member).filter(|_| self[id].is_static()) else { continue };
            match (file.constant(index), &*member.descriptor) {
                (Constant::Integer(_), "I" | "S" | "C" | "B" | "Z")
                | (Constant::Long(_), "J")
                | (Constant::Float(_), "F")
                | (Constant::Double(_), "D")
                | (Constant::String(_), "Ljava/lang/String;") => {
                    let value = self.constant(class, index)?;
                    self.memory.store(self[class].mirror.at(self[id].offset), self[id].kind, value);
                }
                _ => {
                    return Err(self.error(
                        java::CLASS_FORMAT,
                        format!("Inconsistent constant value type in class file {}", file.name),
                    ));
                }
            }
        }
        Ok(())
    }

    /// The cause that later `NoClassDefFoundError`s carry.
    fn record_failure(&mut self, thrown: Ref) -> Ref {
        let class = self[self.class_of(thrown)].java_name();
        let detail =
            self.field(thrown, "detailMessage").object().non_null().map(|text| format!(": {}", self.string(text)));
        let thread = self.string(self.field(self.cpu.thread, "name").object());
        let message = format!("Exception {class}{} [in thread \"{thread}\"]", detail.unwrap_or_default());
        let record = self.error(java::INITIALIZER, message).exception().unwrap_or_default();
        for field in ["backtrace", "depth"] {
            self.set_field(record, field, self.field(thrown, field));
        }
        self.pin(record)
    }

    /// Returns a class to its state before initialisation.
    pub(super) fn reset(&mut self, class: ClassId) {
        let (mirror, size) = (self[class].mirror, self[class].mirror_size);
        self.memory.bytes_mut(mirror.at(MIRROR_STATICS), (size - MIRROR_STATICS) as usize).fill(0);
        self[class].state = Initialization::Pending;
    }

    pub(crate) fn undo(&mut self, changes: Vec<super::Undo>) {
        for (pc, op) in changes.into_iter().rev() {
            self.code.replace(pc, op);
        }
    }
}
