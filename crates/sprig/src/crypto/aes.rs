//! AES-256 in CBC mode. The key is the password itself, cut or padded with zeros, and the IV comes first.

use aws_lc_rs::cipher::{
    AES_256, AES_256_KEY_LEN, AES_CBC_IV_LEN, DecryptingKey, DecryptionContext, EncryptionContext,
    PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use base64::prelude::{BASE64_STANDARD, Engine};
use go_template::{Args, Error, Evaluator};

use crate::encoding::decode_base64;
use crate::replay::draw;
use crate::{Outcome, random};

fn key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    let bytes: [u8; AES_256_KEY_LEN] = std::array::from_fn(|index| password.get(index).copied().unwrap_or(0));
    UnboundCipherKey::new(&AES_256, &bytes)
}

pub(super) fn encrypt(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    if args.str(1).is_empty() {
        return Ok("".into());
    }
    evaluator.budget().spend(50)?;
    evaluator.budget().reserve(3 * args.str(1).len())?;
    let encrypt_with = |iv: [u8; AES_CBC_IV_LEN]| {
        let mut data = args.str(1).to_vec();
        key(args.str(0))
            .and_then(PaddedBlockEncryptingKey::cbc_pkcs7)
            .and_then(|key| key.less_safe_encrypt(&mut data, EncryptionContext::Iv128(iv.into())))
            .map_err(|_| Error::new("encryption failed"))?;
        Ok(BASE64_STANDARD.encode([&iv, &data[..]].concat()))
    };
    let could_return = |text: &str| {
        let iv = BASE64_STANDARD.decode(text).ok().and_then(|data| data.first_chunk().copied());
        iv.is_some_and(|iv| encrypt_with(iv).is_ok_and(|again: String| again == text))
    };
    Ok(draw(evaluator, "encryptAES", &args, could_return, || encrypt_with(random::array(evaluator.host())))?.into())
}

pub(super) fn decrypt(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    if args.str(1).is_empty() {
        return Ok("".into());
    }
    evaluator.budget().spend(50 + args.str(1).len() / 8)?;
    let mut data = decode_base64(args.str(1)).map_err(Error::new)?;
    let not_blocks = || Error::new("crypto/cipher: input not full blocks");
    let (iv, blocks) = data.split_first_chunk_mut::<AES_CBC_IV_LEN>().ok_or_else(not_blocks)?;
    let padded = key(args.str(0))
        .and_then(DecryptingKey::cbc)
        .and_then(|key| key.decrypt(blocks, DecryptionContext::Iv128((*iv).into())))
        .map_err(|_| not_blocks())?;
    // Sprig trusts the last byte for the length of the padding, and checks none of the others.
    let padding = padded.last().ok_or_else(|| Error::new("runtime error: index out of range [-1]"))?;
    let len = padded.len() as isize - isize::from(*padding);
    let text =
        usize::try_from(len).map_err(|_| Error::new(format!("runtime error: slice bounds out of range [:{len}]")))?;
    Ok(padded[..text].into())
}
