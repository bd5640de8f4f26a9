//! Calls `CLASS.run(N)`, or `CLASS.main` if N is `main`, and prints the result and what it cost:
//! `run JDK CLASS_PATH CLASS N [CLASS N]...`.

use std::io::Write;
use std::time::Instant;

use tinkerbox_jvm::{ClassPath, Config, Jdk, Options, Value, Vm};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [home, paths, programs @ ..] = &arguments[..] else {
        return Err("usage: run JDK CLASS_PATH CLASS N [CLASS N]...".into());
    };
    let started = Instant::now();
    let jdk = Jdk::open(home.as_ref())?;
    let class_path = ClassPath::open(&std::env::split_paths(paths).collect::<Vec<_>>(), &jdk);
    let mut vm = Vm::boot(Config::new(jdk, class_path)).map_err(|error| error.to_string())?;
    eprintln!("boot: {:.1?}", started.elapsed());
    for [name, size] in programs.as_chunks().0 {
        let started = Instant::now();
        let report = vm.call(Options { max_iterations: 20_000_000_000, ..Options::default() }, |call| {
            let class = call.find_class(name)?;
            let (method, argument) = match size.parse() {
                Ok(size) => (call.find_method(class, "run", "(I)Ljava/lang/String;")?, Value::Int(size)),
                Err(_) => (
                    call.find_method(class, "main", "([Ljava/lang/String;)V")?,
                    call.new_array("[Ljava/lang/String;", &[])?.into(),
                ),
            };
            let result = call.invoke(&method, None, &[argument])?;
            Ok(result.object().and_then(|text| call.read_string(text)).unwrap_or_default())
        });
        std::io::stdout().write_all(&report.output.stdout.bytes)?;
        std::io::stderr().write_all(&report.output.stderr.bytes)?;
        println!("{}", report.result.map_or_else(|error| error.to_string(), |text| String::from_utf16_lossy(&text)));
        eprintln!("{name}: {:.1?}, {} bytecodes", started.elapsed(), report.iterations);
    }
    Ok(())
}
