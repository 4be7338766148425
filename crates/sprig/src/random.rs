//! Random text and numbers.

use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::HEXLOWER;
use go_template::Param::{self, Int};
use go_template::{Args, Error, Evaluator, Function, Host, Value, utf8};

use crate::Outcome;
use crate::replay::draw;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("randAlphaNum", &[Int], |ev, args| characters(ev, "randAlphaNum", args, u8::is_ascii_alphanumeric)),
    Function::new("randAlpha", &[Int], |ev, args| characters(ev, "randAlpha", args, u8::is_ascii_alphabetic)),
    Function::new("randNumeric", &[Int], |ev, args| characters(ev, "randNumeric", args, u8::is_ascii_digit)),
    Function::new("randAscii", &[Int], |ev, args| {
        characters(ev, "randAscii", args, |byte| (b' '..=b'~').contains(byte))
    }),
    Function::new("randBytes", &[Int], bytes),
    Function::new("randInt", &[Int, Int], integer),
    Function::new("shuffle", &[Param::String], shuffle),
    Function::new("uuidv4", &[], uuid),
];

/// A call to the host may be a system call.
const STEPS_PER_DRAW: usize = 20;

pub(crate) fn array<const N: usize>(host: &dyn Host) -> [u8; N] {
    let mut bytes = [0; N];
    host.fill_random(&mut bytes);
    bytes
}

/// Numbers from the host, which is asked for many at a time.
struct Dice<'a> {
    host: &'a dyn Host,
    pool: std::array::IntoIter<[u8; 8], 32>,
}

impl<'a> Dice<'a> {
    fn new(evaluator: &Evaluator<'a>, throws: usize) -> Result<Dice<'a>, Error> {
        evaluator.budget().spend(STEPS_PER_DRAW.saturating_add(throws))?;
        Ok(Dice { host: evaluator.host(), pool: Dice::draw(evaluator.host()) })
    }

    fn draw(host: &dyn Host) -> std::array::IntoIter<[u8; 8], 32> {
        let mut words = [[0; 8]; 32];
        host.fill_random(words.as_flattened_mut());
        words.into_iter()
    }

    /// Scales 64 bits down, with a bias of `bound` in 2^64. Rejection would never end for a host that is not random.
    fn below(&mut self, bound: u64) -> u64 {
        loop {
            match self.pool.next() {
                Some(word) => return ((u128::from(u64::from_le_bytes(word)) * u128::from(bound)) >> 64) as u64,
                None => self.pool = Dice::draw(self.host),
            }
        }
    }
}

fn characters(evaluator: &Evaluator<'_>, name: &'static str, args: Args<'_>, is_allowed: fn(&u8) -> bool) -> Outcome {
    let Ok(count @ 1..) = usize::try_from(args.int(0)) else { return Ok("".into()) };
    evaluator.budget().reserve(count)?;
    let could_return = |text: &str| text.len() == count && text.as_bytes().iter().all(is_allowed);
    let text = draw(evaluator, name, &args, could_return, || {
        let alphabet: Vec<u8> = (0..128).filter(is_allowed).collect();
        let mut dice = Dice::new(evaluator, count)?;
        Ok((0..count).map(|_| char::from(alphabet[dice.below(alphabet.len() as u64) as usize])).collect())
    })?;
    Ok(text.into())
}

fn bytes(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let count = usize::try_from(args.int(0)).map_err(|_| Error::new("runtime error: makeslice: len out of range"))?;
    evaluator.budget().reserve(count.saturating_mul(2))?;
    evaluator.budget().spend(STEPS_PER_DRAW + count / 8)?;
    let could_return = |text: &str| BASE64_STANDARD.decode(text).is_ok_and(|bytes| bytes.len() == count);
    let text = draw(evaluator, "randBytes", &args, could_return, || {
        let mut bytes = vec![0; count];
        evaluator.host().fill_random(&mut bytes);
        Ok(BASE64_STANDARD.encode(bytes))
    })?;
    Ok(text.into())
}

fn integer(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let Ok(span @ 1..) = u64::try_from(args.int(1).wrapping_sub(args.int(0))) else {
        return Err(Error::new("invalid argument to Intn"));
    };
    // The draw is the distance from the lower bound.
    let could_return = |text: &str| text.parse().is_ok_and(|offset: u64| offset < span);
    let offset =
        draw(evaluator, "randInt", &args, could_return, || Ok(Dice::new(evaluator, 1)?.below(span).to_string()))?;
    Ok(Value::Int(args.int(0).wrapping_add_unsigned(offset.parse().map_err(Error::new)?)))
}

fn shuffle(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    evaluator.budget().reserve(args.str(0).len() * size_of::<char>())?;
    let sorted = |text: &[u8]| {
        let mut characters: Vec<char> = utf8::chars(text).collect();
        characters.sort_unstable();
        characters
    };
    let could_return = |text: &str| sorted(text.as_bytes()) == sorted(args.str(0));
    let text = draw(evaluator, "shuffle", &args, could_return, || {
        let mut characters: Vec<char> = utf8::chars(args.str(0)).collect();
        let mut dice = Dice::new(evaluator, characters.len())?;
        for last in (1..characters.len()).rev() {
            characters.swap(last, dice.below(last as u64 + 1) as usize);
        }
        Ok(String::from_iter(characters))
    })?;
    Ok(text.into())
}

fn uuid(evaluator: &mut Evaluator<'_>, _: Args<'_>) -> Outcome {
    evaluator.budget().spend(STEPS_PER_DRAW)?;
    let could_return = |text: &str| {
        let bytes = HEXLOWER.decode(text.replace('-', "").as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.is_some_and(|bytes| format_uuid(bytes) == text)
    };
    Ok(draw(evaluator, "uuidv4", &[], could_return, || Ok(format_uuid(array(evaluator.host()))))?.into())
}

fn format_uuid(mut bytes: [u8; 16]) -> String {
    // The version and the variant, as RFC 9562 places them.
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| HEXLOWER.encode(&bytes[group])).join("-")
}
