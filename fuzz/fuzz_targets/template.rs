//! Parses any bytes as a template and runs it with Sprig's functions. Either may fail, but neither may panic or hang.

#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use go_template::{Budget, Evaluator, File, Functions, Host, Limits, Templates};

/// Small enough that a run is quick, and that no key is generated.
const LIMITS: Limits = Limits { memory: 1 << 20, steps: 15_000 };

const DATA: &[u8] = br#"{"text": "a b", "one": 1, "null": null, "list": ["a", 2, [true]], "map": {"a": {"x": "y"}}}"#;

static FUNCTIONS: LazyLock<Functions> = LazyLock::new(|| {
    let mut functions = Functions::new();
    functions.extend(sprig::functions());
    functions
});

/// Makes each finding repeatable.
struct Frozen;

impl Host for Frozen {
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        bytes.fill(0x5a);
    }
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let rendered = File::parse("fuzz", text, &FUNCTIONS).and_then(|file| {
        let mut templates = Templates::new(&FUNCTIONS);
        templates.add(&file);
        let data = sprig::json::decode(DATA, &Budget::new(LIMITS))?;
        Evaluator::new(&templates, &Frozen, LIMITS).execute("fuzz", data)
    });
    match rendered {
        Ok(output) => assert!(output.len() <= LIMITS.memory),
        Err(error) => {
            let lines = 1 + text.iter().filter(|&&byte| byte == b'\n').count();
            assert!(error.frames().all(|frame| (1..=lines).contains(&frame.line)), "{error}");
        }
    }
});
