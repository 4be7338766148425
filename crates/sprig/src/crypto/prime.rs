//! Random primes for RSA keys.
//!
//! AWS-LC has a search of its own, which takes a fifth longer than Go's: it divides by few small primes, and slowly. So
//! the candidates are drawn and divided here, and AWS-LC's Miller-Rabin test decides on those that are left.
//!
//! Each candidate is drawn anew. Giving up on one early therefore tells an observer nothing about the prime.

use std::ptr;
use std::sync::LazyLock;

use crypto_bigint::{BoxedUint, Limb, NonZero, Reciprocal, Word};

/// Dividing by primes above this would cost more than the Miller-Rabin tests that it saves.
const MAX_DIVISOR: usize = 1 << 14;

static DIVISORS: LazyLock<Vec<Divisors>> = LazyLock::new(small_odd_primes);

/// Small primes whose product fits a word, so that one long division serves them all.
struct Divisors {
    primes: Vec<Word>,
    product: Reciprocal,
}

/// A prime of `bits` bits, which must be a multiple of 64. Its two highest bits are set, so the product of two such
/// primes has twice as many bits. `None` means that the system gave no randomness or no memory.
pub(super) fn random_prime(bits: u32) -> Option<BoxedUint> {
    let mut bytes = vec![0; bits as usize / 8];
    loop {
        getrandom::fill(&mut bytes).ok()?;
        *bytes.first_mut()? |= 0b1100_0000;
        *bytes.last_mut()? |= 1;
        let candidate = BoxedUint::from_be_slice(&bytes, bits).ok()?;
        if !has_small_factor(&candidate) && passes_miller_rabin(&bytes)? {
            return Some(candidate);
        }
    }
}

fn has_small_factor(number: &BoxedUint) -> bool {
    DIVISORS.iter().any(|divisors| {
        let Limb(remainder) = number.rem_limb_with_reciprocal(&divisors.product);
        divisors.primes.iter().any(|&prime| remainder.is_multiple_of(prime))
    })
}

/// Tests a random number, given in big-endian bytes, with as many rounds as AWS-LC uses for keys of its own.
#[expect(unsafe_code, reason = "aws-lc-rs has no wrapper for this test, and those in Rust take twice as long")]
fn passes_miller_rabin(number: &[u8]) -> Option<bool> {
    use aws_lc_sys::{BN_bin2bn, BN_clear_free, BN_primality_test, BN_prime_checks_for_generation as ROUNDS};

    aws_lc_rs::init();
    let mut is_prime = 0;
    // SAFETY: `BN_bin2bn` reads only the bytes of the slice. Its result is checked for null, and is freed once, after
    // its last use. `BN_primality_test` allows its context and its callback to be null.
    let status = unsafe {
        let candidate = ptr::NonNull::new(BN_bin2bn(number.as_ptr(), number.len(), ptr::null_mut()))?.as_ptr();
        let status = BN_primality_test(&raw mut is_prime, candidate, ROUNDS, ptr::null_mut(), 0, ptr::null_mut());
        BN_clear_free(candidate);
        status
    };
    (status == 1).then_some(is_prime == 1)
}

fn small_odd_primes() -> Vec<Divisors> {
    let mut is_composite = vec![false; MAX_DIVISOR];
    let mut groups: Vec<(Vec<Word>, Word)> = Vec::new();
    for number in (3..MAX_DIVISOR).step_by(2) {
        if is_composite[number] {
            continue;
        }
        (number * number..MAX_DIVISOR).step_by(number).for_each(|multiple| is_composite[multiple] = true);
        let prime = number as Word;
        match groups.last_mut() {
            Some((primes, product)) if product.checked_mul(prime).is_some() => {
                primes.push(prime);
                *product *= prime;
            }
            _ => groups.push((vec![prime], prime)),
        }
    }
    let reciprocal = |product| Reciprocal::new(NonZero::new(Limb(product)).expect("a product of primes is not zero"));
    groups.into_iter().map(|(primes, product)| Divisors { primes, product: reciprocal(product) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MERSENNE_61: u128 = (1 << 61) - 1;

    #[test]
    fn division_finds_small_factors_and_miller_rabin_the_others() {
        for (number, is_divisible, is_prime) in [
            ((1 << 127) - 1, false, true),
            (MERSENNE_61 * 3, true, false),
            (MERSENNE_61 * 16_381, true, false),
            (MERSENNE_61 * 16_411, false, false),
            (MERSENNE_61 * MERSENNE_61, false, false),
        ] {
            assert_eq!(has_small_factor(&BoxedUint::from(number)), is_divisible, "{number}");
            assert_eq!(passes_miller_rabin(&number.to_be_bytes()), Some(is_prime), "{number}");
        }
    }
}
