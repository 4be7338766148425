//! Digests, passwords, encryption, keys and certificates.

mod aes;
mod certificate;
mod key;
mod password;
mod prime;
mod rsa;

use aws_lc_rs::digest::{self, Algorithm};
use data_encoding::HEXLOWER;
use go_template::Param::{self, Int, Integer, Named};
use go_template::{Args, Evaluator, Function};

use crate::Outcome;

const TEXT: Param = Param::String;
const LIST: Param = Named("[]interface {}");
const CERTIFICATE: Param = Named("sprig.certificate");

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("sha1sum", &[TEXT], |ev, args| hex_digest(ev, args, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    Function::new("sha256sum", &[TEXT], |ev, args| hex_digest(ev, args, &digest::SHA256)),
    Function::new("sha512sum", &[TEXT], |ev, args| hex_digest(ev, args, &digest::SHA512)),
    Function::new("adler32sum", &[TEXT], |_, args| Ok(adler2::adler32_slice(args.str(0)).to_string().into())),
    Function::new("bcrypt", &[TEXT], |ev, args| Ok(password::bcrypt(ev, args.str(0))?.into())),
    Function::new("htpasswd", &[TEXT, TEXT], password::htpasswd),
    Function::new("derivePassword", &[Integer("uint32"), TEXT, TEXT, TEXT, TEXT], password::derive),
    Function::new("encryptAES", &[TEXT, TEXT], aes::encrypt),
    Function::new("decryptAES", &[TEXT, TEXT], aes::decrypt),
    Function::new("genPrivateKey", &[TEXT], key::generate),
    Function::new("buildCustomCert", &[TEXT, TEXT], certificate::custom),
    Function::new("genCA", &[TEXT, Int], certificate::authority),
    Function::new("genCAWithKey", &[TEXT, Int, TEXT], certificate::authority),
    Function::new("genSelfSignedCert", &[TEXT, LIST, LIST, Int], certificate::self_signed),
    Function::new("genSelfSignedCertWithKey", &[TEXT, LIST, LIST, Int, TEXT], certificate::self_signed),
    Function::new("genSignedCert", &[TEXT, LIST, LIST, Int, CERTIFICATE], certificate::signed),
    Function::new("genSignedCertWithKey", &[TEXT, LIST, LIST, Int, CERTIFICATE, TEXT], certificate::signed),
];

fn hex_digest(evaluator: &Evaluator<'_>, args: Args<'_>, algorithm: &'static Algorithm) -> Outcome {
    evaluator.budget().spend(8 + args.str(0).len() / 32)?;
    Ok(HEXLOWER.encode(digest::digest(algorithm, args.str(0)).as_ref()).into())
}
