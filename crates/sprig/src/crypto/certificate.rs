//! X.509 certificates, with the fields and extensions that Sprig gives them.

use std::time::{Duration, SystemTime};

use go_template::{Args, Budget, Error, Evaluator, Object, Str, Value, fmt};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::KeyUsagePurpose::{DigitalSignature, KeyCertSign, KeyEncipherment};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    PKCS_RSA_SHA256, SanType, SerialNumber,
};

use super::key::{Key, USE_STEPS, to_pem};
use crate::encoding::decode_base64;
use crate::replay::draw;
use crate::{Outcome, random};

/// Go counts a lifetime in nanoseconds, which overflow after this many days.
const MAX_DAYS: u64 = 106_751;
const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";

#[derive(Debug)]
struct Certificate {
    cert: Str,
    key: Str,
}

impl Object for Certificate {
    fn type_name(&self) -> &'static str {
        "sprig.certificate"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Cert", (&self.cert).into()), ("Key", (&self.key).into())]
    }
}

/// `buildCustomCert`.
pub(super) fn custom(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    evaluator.budget().spend(args.str(0).len() + args.str(1).len())?;
    let cert = decode_base64(args.str(0)).map_err(|_| Error::new("unable to decode base64 certificate"))?;
    let key = decode_base64(args.str(1)).map_err(|_| Error::new("unable to decode base64 private key"))?;
    parse(&cert, evaluator.budget())?;
    Key::parse(evaluator, &key, "error parsing private key")?;
    Ok(Value::object(Certificate { cert: cert.into(), key: key.into() }))
}

/// `genCA NAME DAYS [KEY]`.
pub(super) fn authority(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let mut params = base_params(evaluator, args.str(0))?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages.push(KeyCertSign);
    Request { params, days: args.int(1), key: args.get(2), issuer: None }.issue(evaluator, args)
}

/// `genSelfSignedCert NAME IPS HOSTS DAYS [KEY]`.
pub(super) fn self_signed(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let params = leaf_params(evaluator, args)?;
    Request { params, days: args.int(3), key: args.get(4), issuer: None }.issue(evaluator, args)
}

/// `genSignedCert NAME IPS HOSTS DAYS CA [KEY]`.
pub(super) fn signed(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let authority = args.object::<Certificate>(4);
    let parent = parse(&authority.cert, evaluator.budget())?;
    let signer = Key::parse(evaluator, &authority.key, "error parsing private key")?;
    let mut params = leaf_params(evaluator, args)?;
    if parent.public_key != signer.pair.public_key_raw() {
        return Err(creation_failed("x509: provided PrivateKey doesn't match parent's PublicKey"));
    }
    params.use_authority_key_identifier_extension = parent.has_key_identifier;
    let issuer = Issuer::from_ca_cert_der(&parent.der.into(), signer.pair).map_err(creation_failed)?;
    Request { params, days: args.int(3), key: args.get(5), issuer: Some(issuer) }.issue(evaluator, args)
}

/// A certificate that still lacks what chance and the clock decide: its serial number, its dates and perhaps its key.
struct Request<'a> {
    params: CertificateParams,
    days: i64,
    key: Option<&'a Value>,
    /// `None` for a self-signed certificate.
    issuer: Option<Issuer<'a, KeyPair>>,
}

impl Request<'_> {
    fn issue(&self, evaluator: &Evaluator<'_>, args: Args<'_>) -> Outcome {
        let given = self.key.and_then(Value::as_str).map(|text| Key::parse(evaluator, text, "parsing private key"));
        let given = given.transpose()?;
        let could_return = |text: &str| self.reissue(evaluator, text, given.as_ref()).is_some();
        let text = draw(evaluator, "genCert", &args, could_return, || {
            let serial = random::array::<16>(evaluator.host());
            let now = evaluator.host().now().duration_since(SystemTime::UNIX_EPOCH).map_err(creation_failed)?;
            let key = match &given {
                Some(given) => given,
                None => &Key::default_rsa(evaluator)?,
            };
            Ok(to_pem("CERTIFICATE", self.sign(&serial, now, key)?.der()) + &key.pem)
        })?;
        let (cert, key) = split_bundle(&text).unwrap_or_default();
        Ok(Value::object(Certificate { cert: cert.into(), key: key.into() }))
    }

    /// `Some` if this request, given the serial number, the date and the key in `bundle`, certifies just what that does.
    /// The signatures are not compared, because those of ECDSA differ each time.
    fn reissue(&self, evaluator: &Evaluator<'_>, bundle: &str, given: Option<&Key>) -> Option<()> {
        let (cert, key_text) = split_bundle(bundle)?;
        let key = match given {
            Some(given) => given,
            None => &Key::recall(evaluator, key_text, &PKCS_RSA_SHA256)?,
        };
        let der = pem::parse(cert).ok()?.into_contents();
        let (_, recalled) = x509_parser::parse_x509_certificate(&der).ok()?;
        let issued_at = Duration::from_secs(recalled.validity().not_before.timestamp().try_into().ok()?);
        let again = self.sign(&recalled.serial.to_bytes_be(), issued_at, key).ok()?;
        let (_, again) = x509_parser::parse_x509_certificate(again.der()).ok()?;
        let is_same = again.tbs_certificate.as_ref() == recalled.tbs_certificate.as_ref();
        (is_same && key.pem == key_text && to_pem("CERTIFICATE", &der) == cert).then_some(())
    }

    fn sign(&self, serial: &[u8], since_1970: Duration, key: &Key) -> Result<rcgen::Certificate, Error> {
        let mut params = self.params.clone();
        params.serial_number = Some(SerialNumber::from_slice(serial));
        let lifetime = Duration::from_hours(24 * self.days.unsigned_abs().min(MAX_DAYS));
        params.not_before = rcgen::date_time_ymd(1970, 1, 1) + since_1970.min(Duration::from_hours(24 * MAX_DAYS));
        params.not_after = if self.days < 0 { params.not_before - lifetime } else { params.not_before + lifetime };
        let signed = match &self.issuer {
            Some(issuer) => params.signed_by(&key.pair, issuer),
            None => params.self_signed(&key.pair),
        };
        signed.map_err(creation_failed)
    }
}

/// Splits the PEM of a certificate from that of its key, which follows it.
fn split_bundle(bundle: &str) -> Option<(&str, &str)> {
    bundle.split_at_checked(bundle.find(END_OF_CERTIFICATE)? + END_OF_CERTIFICATE.len())
}

fn creation_failed(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("error creating certificate: {cause}"))
}

struct Parsed {
    der: Vec<u8>,
    public_key: Vec<u8>,
    has_key_identifier: bool,
}

fn parse(text: &[u8], budget: &Budget) -> Result<Parsed, Error> {
    budget.spend(text.len())?;
    budget.reserve(32 * text.len())?;
    let der = pem::parse(text).map_err(|_| Error::new("unable to decode certificate"))?.into_contents();
    let (_, certificate) = x509_parser::parse_x509_certificate(&der)
        .map_err(|cause| Error::new(format!("error parsing certificate: {cause}")))?;
    let public_key = certificate.public_key().subject_public_key.data.to_vec();
    let identifier = certificate.get_extension_unique(&x509_parser::oid_registry::OID_X509_EXT_SUBJECT_KEY_IDENTIFIER);
    let has_key_identifier = matches!(identifier, Ok(Some(_)));
    Ok(Parsed { der, public_key, has_key_identifier })
}

fn base_params(evaluator: &Evaluator<'_>, name: &Str) -> Result<CertificateParams, Error> {
    evaluator.budget().spend(USE_STEPS)?;
    evaluator.budget().reserve(8 * name.len())?;
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    if !name.is_empty() {
        params.distinguished_name.push(DnType::CommonName, name.to_string());
    }
    params.key_usages = vec![DigitalSignature, KeyEncipherment];
    params.extended_key_usages = vec![ServerAuth, ClientAuth];
    Ok(params)
}

fn leaf_params(evaluator: &Evaluator<'_>, args: Args<'_>) -> Result<CertificateParams, Error> {
    let budget = evaluator.budget();
    let addresses = names(&args[1], "error parsing ip", budget, |text| {
        text.parse().map(SanType::IpAddress).map_err(|_| Error::new(format!("error parsing ip: {text}")))
    })?;
    let hosts = names(&args[2], "error processing alternate dns name", budget, |text| {
        text.try_into().map(SanType::DnsName).map_err(creation_failed)
    })?;
    let mut params = base_params(evaluator, args.str(0))?;
    params.subject_alt_names = [hosts, addresses].concat();
    params.custom_extensions.push(not_an_authority());
    Ok(params)
}

/// Empty basic constraints. `IsCa::ExplicitNoCa` would add a subject key identifier too, which Go gives only to a CA.
fn not_an_authority() -> CustomExtension {
    const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
    const EMPTY_SEQUENCE: [u8; 2] = [0x30, 0];
    let mut extension = CustomExtension::from_oid_content(BASIC_CONSTRAINTS, EMPTY_SEQUENCE.to_vec());
    extension.set_criticality(true);
    extension
}

fn names(
    list: &Value,
    context: &str,
    budget: &Budget,
    read: fn(&str) -> Result<SanType, Error>,
) -> Result<Vec<SanType>, Error> {
    let items = list.as_list().map_or(&[][..], |list| list);
    // Encoding and signing copy each name several times.
    budget.reserve(items.iter().map(|item| 128 + 4 * item.as_str().map_or(0, |text| text.len())).sum())?;
    budget.spend(8 * items.len())?;
    let read_item = |item: &Value| match item {
        Value::String(text) => read(&text.to_string_lossy()),
        other => Err(Error::new(format!("{context}: {} is not a string", fmt::to_str(other, budget)?))),
    };
    items.iter().map(read_item).collect()
}
