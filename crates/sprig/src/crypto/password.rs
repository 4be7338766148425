//! Hashing and deriving passwords.

use aws_lc_rs::hmac;
use go_template::{Args, Error, Evaluator};

use crate::replay::draw;
use crate::{Outcome, random};

/// The default budget allows 100 hashes, or 20 derived passwords.
const BCRYPT_STEPS: usize = 500_000;
const SCRYPT_STEPS: usize = 2_500_000;

const BCRYPT_COST: u32 = 10;
const BCRYPT_MAX_LEN: usize = 72;

pub(super) fn bcrypt(evaluator: &Evaluator<'_>, password: &[u8]) -> Result<String, Error> {
    if password.len() > BCRYPT_MAX_LEN {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".to_owned());
    }
    evaluator.budget().spend(BCRYPT_STEPS)?;
    let hash = |salt| {
        let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, salt).map_err(Error::new)?;
        Ok(hash.format_for_version(bcrypt::Version::TwoA))
    };
    let could_return = |text: &str| {
        let parts = text.parse::<bcrypt::HashParts>();
        parts.is_ok_and(|parts| hash(parts.get_salt_raw()).is_ok_and(|again: String| again == text))
    };
    draw(evaluator, "bcrypt", &[password.to_vec().into()], could_return, || hash(random::array(evaluator.host())))
}

pub(super) fn htpasswd(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let user = args.str(0).as_bytes();
    if user.contains(&b':') {
        return Ok([b"invalid username: ", user].concat().into());
    }
    Ok([user, b":", bcrypt(evaluator, args.str(1))?.as_bytes()].concat().into())
}

/// Maarten Billemont's Master Password algorithm. Its templates and character classes are fixed by its definition.
pub(super) fn derive(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (counter, kind, password, user, site) =
        (args.int(0) as u32, args.str(1), args.str(2), args.str(3), args.str(4));
    let Some(templates) = templates(kind) else {
        return Ok([b"cannot find password template ", kind.as_bytes()].concat().into());
    };
    evaluator.budget().spend(SCRYPT_STEPS)?;
    let scoped = |name: &[u8]| [&b"com.lyndir.masterpassword"[..], &(name.len() as u32).to_be_bytes(), name].concat();
    let mut key = [0; 64];
    let params = scrypt::Params::new(15, 8, 2).map_err(Error::new)?;
    scrypt::scrypt(password, &scoped(user), &params, &mut key).map_err(Error::new)?;
    let seed =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &[&scoped(site)[..], &counter.to_be_bytes()].concat());
    let seed = seed.as_ref();

    let templates: Vec<&str> = templates.split_whitespace().collect();
    let template = templates[usize::from(seed[0]) % templates.len()];
    let pick = |(class, byte): (u8, &u8)| characters(class)[usize::from(*byte) % characters(class).len()];
    Ok(template.bytes().zip(&seed[1..]).map(pick).collect::<Vec<u8>>().into())
}

fn templates(kind: &[u8]) -> Option<&'static str> {
    Some(match kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno CvcvnoCvccCvcv
             CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv
             CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return None,
    })
}

fn characters(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'v' => b"aeiou",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}
