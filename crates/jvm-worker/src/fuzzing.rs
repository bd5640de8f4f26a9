//! What `fuzz/` calls. Each function takes any bytes, and panics only on a fault of ours.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tinkerbox_jvm::classfile::{ClassFile, Constant, descriptor, flags};
use tinkerbox_jvm::{ClassPath, Jdk, Options};

use crate::line::Line;
use crate::protocol::Settings;
use crate::worker::Worker;
use crate::{disassembly, strings};

const FUEL: u64 = 20_000;
const MAX_CALLED_METHODS: usize = 24;
/// A VM never unloads a class.
const CLASSES_FOR_A_VM: usize = 1000;

/// Parses, disassembles and analyses a class file.
pub fn class_file(bytes: &[u8]) {
    let Ok(file) = ClassFile::parse(bytes) else { return };
    disassembly::class_declaration(&file);
    for member in file.fields.iter().chain(&file.methods) {
        assert!(!disassembly::method(&file, member).is_empty());
        strings::fuzzing::analyse(&file, member);
    }
}

/// A worker in this process, whose answers go unread.
pub struct Bench {
    settings: &'static Settings,
    line: &'static Line,
    worker: Worker<'static>,
    classes: usize,
}

impl Bench {
    /// `classes` is a folder with those that the inputs refer to.
    pub fn new(jdk: &Path, classes: &Path) -> Self {
        let (jdk, workspace, class_path) = (jdk.into(), classes.into(), vec![classes.into()]);
        let settings = Settings { jdk, workspace, scratch: PathBuf::new(), class_path, generation: 1 };
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        std::thread::spawn(move || io::copy(&mut theirs, &mut io::sink()));
        let (settings, line) = (&*Box::leak(settings.into()), &*Box::leak(Line::new(ours).into()));
        Self { settings, line, worker: Worker::boot(settings, line).unwrap(), classes: 0 }
    }

    /// Opens a jar as a class path, and reads all its classes.
    pub fn jar(&self, bytes: &[u8]) {
        let jar = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&jar, bytes).unwrap();
        let jdk: &Jdk = self.worker.machine.vm.jdk();
        let class_path = ClassPath::open(&[jar.path().into()], jdk);
        assert_eq!(class_path.skipped().is_empty(), class_path.entries().next().is_some());
        for name in class_path.class_names() {
            assert!(!matches!(class_path.read_class(&name), Ok(None)), "{name} is listed");
        }
    }

    /// Defines a class, recovers its strings, inspects it, and calls its methods, all on little fuel.
    pub fn run_class(&mut self, bytes: &[u8]) {
        let name = format!("Input{}", self.classes);
        let Some(file) = renamed(bytes, &name) else { return };
        self.classes += 1;
        let options = Options { max_iterations: FUEL, ..Options::default() };
        if self.worker.machine.vm.call(options, |call| call.define_class(file.bytes().into())).result.is_ok() {
            for operation in ["ResolveStrings", "RunClinit", "Inspect"] {
                self.ask(json!({operation: {"className": name}}));
            }
            let callable = file.methods.iter().filter(|it| it.flags & flags::STATIC != 0 || &*it.name == "<init>");
            for method in callable.take(MAX_CALLED_METHODS) {
                let args: Vec<Value> = descriptor::parameters(&method.descriptor).map(argument).collect();
                self.ask(json!({"Invoke": {
                    "className": name, "methodName": *method.name, "methodDescriptor": *method.descriptor, "args": args,
                }}));
            }
        }
        if self.classes == CLASSES_FOR_A_VM {
            (self.worker, self.classes) = (Worker::boot(self.settings, self.line).unwrap(), 0);
        }
    }

    fn ask(&mut self, operation: Value) {
        let missing = if self.classes.is_multiple_of(2) { "fail" } else { "stub" };
        let controls = json!({"maxIterations": FUEL, "missingClasses": missing});
        let request = json!({"class_path": self.settings.class_path, "controls": controls, "operation": operation});
        self.worker.answer(&serde_json::from_value(request).unwrap()).unwrap();
    }
}

/// The class under another name, since a loader takes each name once.
fn renamed(bytes: &[u8], name: &str) -> Option<ClassFile> {
    let file = ClassFile::parse(bytes).ok()?;
    let (start, length) = file.constants().iter().find_map(|constant| {
        let Constant::Class(index) = *constant else { return None };
        let Constant::Utf8 { offset, length } = file.constant(index) else { return None };
        (file.utf8(index).ok()? == *file.name).then_some((offset as usize, usize::from(length)))
    })?;
    let parts = [&bytes[..start - 2], &(name.len() as u16).to_be_bytes(), name.as_bytes(), &bytes[start + length..]];
    ClassFile::parse(parts.concat()).ok().filter(|file| &*file.name == name)
}

fn argument(descriptor: &str) -> Value {
    match descriptor {
        "Z" => true.into(),
        "C" | "Ljava/lang/String;" => "a".into(),
        _ if descriptor.len() == 1 => 3.into(),
        _ if descriptor.starts_with('[') => json!([]),
        _ => Value::Null,
    }
}
