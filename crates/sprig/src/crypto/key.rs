//! Private keys. Sprig writes RSA keys as PKCS#1, EC keys as SEC 1 and Ed25519 keys as PKCS#8.

use aws_lc_rs::encoding::{AsDer, EcPrivateKeyRfc5915Der};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA512_ASN1_SIGNING, EcdsaKeyPair,
};
use go_template::{Args, Error, Evaluator};
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ED25519, PKCS_RSA_SHA256, SignatureAlgorithm};

use super::rsa;
use crate::replay::draw;
use crate::{Outcome, random};

/// The default budget allows 95 RSA keys of 2048 bits, or 8 of 4096 bits, and either takes about seven seconds. It must
/// allow that many: Harbor's chart makes over 40, since each checksum of a Secret renders that Secret again.
const RSA_2048_STEPS: usize = 500_000;
const RSA_4096_STEPS: usize = 6_000_000;
/// For any other use of a key: making a small one, checking one that is given, signing.
pub(super) const USE_STEPS: usize = 20_000;

/// A PKCS#8 document up to the seed of an Ed25519 key, from RFC 8410. OpenSSL 3.0 refuses the newer form with the
/// public key in it, which is what aws-lc writes.
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub(super) struct Key {
    pub pair: KeyPair,
    pub pem: String,
}

type MakePem = fn(&Evaluator<'_>) -> Result<String, Error>;

pub(super) fn generate(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    evaluator.budget().spend(USE_STEPS)?;
    let (algorithm, make): (_, MakePem) = match args.str(0).as_bytes() {
        b"" | b"rsa" => (&PKCS_RSA_SHA256, |evaluator| Ok(Key::rsa(evaluator, 4096, RSA_4096_STEPS)?.pem)),
        b"ecdsa" => (&PKCS_ECDSA_P256_SHA256, |evaluator| {
            let make = || Key::from_pkcs8(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).ok()?);
            Ok(Key::generate(evaluator, make)?.pem)
        }),
        b"ed25519" => (&PKCS_ED25519, |evaluator| {
            let seed: [u8; 32] = random::array(evaluator.host());
            Ok(to_pem("PRIVATE KEY", &[ED25519_PREFIX, &seed].concat()))
        }),
        b"dsa" => return Err(Error::new("DSA keys are not supported; use rsa, ecdsa or ed25519")),
        other => return Ok([b"Unknown type ", other].concat().into()),
    };
    let could_return = |text: &str| Key::recall(evaluator, text, algorithm).is_some();
    Ok(draw(evaluator, "genPrivateKey", &args, could_return, || make(evaluator))?.into())
}

pub(super) fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

impl Key {
    /// The key of a certificate, when none is given.
    pub fn default_rsa(evaluator: &Evaluator<'_>) -> Result<Key, Error> {
        Key::rsa(evaluator, 2048, RSA_2048_STEPS)
    }

    fn rsa(evaluator: &Evaluator<'_>, bits: u32, steps: usize) -> Result<Key, Error> {
        evaluator.budget().spend(steps)?;
        Key::generate(evaluator, || {
            let der = rsa::generate(bits)?;
            Some(Key { pair: KeyPair::try_from(&der[..]).ok()?, pem: to_pem("RSA PRIVATE KEY", &der) })
        })
    }

    fn generate(evaluator: &Evaluator<'_>, make: impl FnOnce() -> Option<Key>) -> Result<Key, Error> {
        // A key comes from the system's generator, but the host must still learn that the result is random.
        random::array::<1>(evaluator.host());
        make().ok_or_else(|| Error::new("failed to generate private key"))
    }

    /// The key in `text`, if that is exactly how a generated key of this algorithm is written.
    pub fn recall(evaluator: &Evaluator<'_>, text: &str, algorithm: &'static SignatureAlgorithm) -> Option<Key> {
        let key = Key::parse(evaluator, text.as_bytes(), "").ok()?;
        (key.pair.is_compatible(algorithm) && key.pem == text).then_some(key)
    }

    /// Reads the first PEM block. `context` begins the message of an error.
    pub fn parse(evaluator: &Evaluator<'_>, text: &[u8], context: &str) -> Result<Key, Error> {
        // Checking and using an RSA key takes time that grows with the cube of its size.
        evaluator.budget().spend(USE_STEPS * (1 + text.len().min(8 << 10) / 2_000).pow(3))?;
        let failure = |problem: &str| Error::new(format!("{context}: {problem}"));
        let block = pem::parse(text).map_err(|_| failure("no PEM data in input"))?;
        let pair = || KeyPair::try_from(block.contents()).ok();
        let key = match block.tag() {
            "PRIVATE KEY" => pair().and_then(Key::from_pkcs8),
            label @ ("RSA PRIVATE KEY" | "EC PRIVATE KEY") => {
                pair().map(|pair| Key { pair, pem: to_pem(label, block.contents()) })
            }
            label if label.ends_with(" PRIVATE KEY") => {
                return Err(failure(&format!("invalid private key type {label}")));
            }
            label => return Err(failure(&format!("no private key data in PEM block of type {label}"))),
        };
        key.ok_or_else(|| {
            failure("not an RSA key of 2048 to 8192 bits, a P-256, P-384 or P-521 key, or an Ed25519 key")
        })
    }

    fn from_pkcs8(pair: KeyPair) -> Option<Key> {
        let pkcs8 = pair.serialized_der();
        let curves =
            [&ECDSA_P256_SHA256_ASN1_SIGNING, &ECDSA_P384_SHA384_ASN1_SIGNING, &ECDSA_P521_SHA512_ASN1_SIGNING];
        let pem = if pair.is_compatible(&PKCS_ED25519) {
            to_pem("PRIVATE KEY", pkcs8)
        } else if let Some(key) = curves.into_iter().find_map(|curve| EcdsaKeyPair::from_pkcs8(curve, pkcs8).ok()) {
            let sec1: EcPrivateKeyRfc5915Der<'_> = key.private_key().as_der().ok()?;
            to_pem("EC PRIVATE KEY", sec1.as_ref())
        } else {
            to_pem("RSA PRIVATE KEY", &inner_key(pkcs8)?)
        };
        Some(Key { pair, pem })
    }
}

/// What a PKCS#8 document wraps: it comes after a version and an algorithm, and before optional attributes.
fn inner_key(pkcs8: &[u8]) -> Option<Vec<u8>> {
    let members = yasna::parse_der(pkcs8, |reader| reader.collect_sequence_of(|member| member.read_der())).ok()?;
    yasna::parse_der(members.get(2)?, |reader| reader.read_bytes()).ok()
}
