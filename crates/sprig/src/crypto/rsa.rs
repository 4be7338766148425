//! Makes an RSA key of two random primes. AWS-LC checks the key when it reads it.

use crypto_bigint::{BoxedUint, ConcatenatingMul, Limb, NonZero, Resize};

use super::prime::random_prime;

const PUBLIC_EXPONENT: u32 = 65_537;

/// A new private key of `bits` bits, as PKCS#1.
pub(super) fn generate(bits: u32) -> Option<Vec<u8>> {
    let (p, q) = (factor(bits / 2)?, factor(bits / 2)?);
    let nonzero = |number: BoxedUint| NonZero::new(number).into_option();
    let p_less_one = nonzero(p.wrapping_sub(BoxedUint::one()))?;
    let q_less_one = nonzero(q.wrapping_sub(BoxedUint::one()))?;

    let modulus = p.concatenating_mul(&q);
    let totient = nonzero(p_less_one.as_ref().concatenating_mul(q_less_one.as_ref()))?;
    let public_exponent = BoxedUint::from(PUBLIC_EXPONENT).resize(bits);
    let private_exponent = public_exponent.invert_mod(&totient).into_option()?;
    let p_exponent = private_exponent.rem(&p_less_one);
    let q_exponent = private_exponent.rem(&q_less_one);
    let coefficient = q.invert_mod(&nonzero(p.clone())?).into_option()?;

    let version = BoxedUint::zero();
    let members = [version, modulus, public_exponent, private_exponent, p, q, p_exponent, q_exponent, coefficient];
    Some(yasna::construct_der(|writer| {
        writer.write_sequence(|sequence| {
            members.iter().for_each(|member| sequence.next().write_bigint_bytes(&member.to_be_bytes(), true));
        });
    }))
}

/// A prime `p` for which the public exponent has an inverse modulo `p - 1`.
fn factor(bits: u32) -> Option<BoxedUint> {
    let exponent = NonZero::new(Limb::from(PUBLIC_EXPONENT)).into_option()?;
    loop {
        let prime = random_prime(bits)?;
        if prime.rem_limb(exponent) != Limb::ONE {
            return Some(prime);
        }
    }
}
