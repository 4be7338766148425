//! Keys and certificates as OpenSSL sees them.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;

use crate::{oracle, render};

/// A folder with the parts of the output, which `|` separates, under these names.
fn files(names: &[&str], template: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in names.iter().zip(render(template).unwrap().split('|')) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn openssl(folder: &TempDir, args: &str) -> String {
    let output =
        Command::new("openssl").current_dir(folder).args(args.split(' ')).output().expect("openssl is on PATH");
    assert!(output.status.success(), "openssl {args}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn assert_key_fits_certificate(folder: &TempDir) {
    assert_eq!(openssl(folder, "pkey -in key -pubout"), openssl(folder, "x509 -in cert -noout -pubkey"));
}

#[test]
fn signed_certificate_verifies_for_its_names() {
    let folder = files(
        &["ca", "cert", "key"],
        r#"{{ $ca := genCA "root" 30 }}{{ $leaf := genSignedCert "web" (list "10.0.0.1" "::1") (list "*.a.test") 7 $ca }}
        {{- $ca.Cert }}|{{ $leaf.Cert }}|{{ $leaf.Key }}"#,
    );
    for check in ["-verify_hostname b.a.test -purpose sslserver", "-verify_ip ::1 -purpose sslclient"] {
        assert_eq!(openssl(&folder, &format!("verify -x509_strict -CAfile ca {check} cert")), "cert: OK\n");
    }
    assert_key_fits_certificate(&folder);
    assert_eq!(openssl(&folder, "rsa -in key -check -noout"), "RSA key ok\n");
    assert!(openssl(&folder, "x509 -in cert -noout -checkend 600000").contains("will not expire"));
}

#[test]
fn only_an_authority_has_a_subject_key_identifier() {
    let folder = files(
        &["ca", "signed", "own"],
        r#"{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "root" 1 $key }}{{ $ca.Cert }}|
        {{- (genSignedCertWithKey "web" nil nil 1 $ca $key).Cert }}|{{ (genSelfSignedCertWithKey "web" nil nil 1 $key).Cert }}"#,
    );
    for (name, is_authority) in [("ca", true), ("signed", false), ("own", false)] {
        let text = openssl(&folder, &format!("x509 -in {name} -noout -text"));
        assert_eq!(text.contains("Subject Key Identifier"), is_authority, "{text}");
        assert_eq!(text.contains("CA:FALSE"), !is_authority, "{text}");
        assert!(text.contains("Basic Constraints: critical"), "{text}");
    }
}

#[test]
fn each_type_of_key_can_sign_and_be_signed() {
    for kind in ["ecdsa", "ed25519"] {
        let template = r#"{{ $ca := genCAWithKey "root" 1 (genPrivateKey "KIND") }}
            {{- $leaf := genSignedCertWithKey "web" nil nil 1 $ca (genPrivateKey "KIND") }}
            {{- $ca.Cert }}|{{ $leaf.Cert }}|{{ $leaf.Key }}"#;
        let folder = files(&["ca", "cert", "key"], &template.replace("KIND", kind));
        assert_eq!(openssl(&folder, "verify -CAfile ca cert"), "cert: OK\n", "{kind}");
        assert_key_fits_certificate(&folder);
    }
}

#[test]
fn default_private_key_is_rsa_of_4096_bits() {
    let folder = files(&["key"], r#"{{ genPrivateKey "rsa" }}"#);
    assert!(openssl(&folder, "rsa -in key -check -noout -text").contains("4096 bit"));
}

#[test]
fn no_two_keys_share_a_prime() {
    let folder = files(&["a", "b"], r#"{{ range 2 }}{{ (genCA "root" 1).Key }}|{{ end }}"#);
    let mut primes = std::collections::HashSet::new();
    for name in ["a", "b"] {
        let listing = openssl(&folder, &format!("asn1parse -in {name}"));
        let integers: Vec<_> = listing.lines().filter(|line| line.contains("INTEGER")).collect();
        // PKCS#1 has the primes after the version, the modulus and two exponents.
        primes.extend(integers[4..6].iter().map(|line| line.rsplit(':').next().unwrap().to_owned()));
    }
    assert_eq!(primes.len(), 4);
}

#[test]
fn authority_from_openssl_can_sign() {
    let folder = tempfile::tempdir().unwrap();
    openssl(&folder, "req -x509 -newkey rsa:2048 -nodes -subj /O=Tests/CN=root -keyout ca.key -out ca");
    let [cert, key] = ["ca", "ca.key"].map(|name| BASE64_STANDARD.encode(fs::read(folder.path().join(name)).unwrap()));
    let leaf = render(&format!(r#"{{{{ (genSignedCert "web" nil nil 1 (buildCustomCert "{cert}" "{key}")).Cert }}}}"#));
    fs::write(folder.path().join("cert"), leaf.unwrap()).unwrap();
    assert_eq!(openssl(&folder, "verify -CAfile ca cert"), "cert: OK\n");
}

#[test]
fn given_key_is_written_back_as_helm_writes_it() {
    let folder = tempfile::tempdir().unwrap();
    let algorithms = ["RSA", "ED25519", "EC -pkeyopt ec_paramgen_curve:P-256", "EC -pkeyopt ec_paramgen_curve:P-384"];
    let keys = algorithms.map(|algorithm| openssl(&folder, &format!("genpkey -algorithm {algorithm}")));
    oracle().check_table(&keys.map(|key| format!("(genCAWithKey \"a\" 1 {key:?}).Key\n")).concat());
}

#[test]
fn helm_reads_what_we_encrypt_and_generate() {
    let template = r#"decryptAES "secret" {{ encryptAES "secret" "sixteen bytes!!!" | quote }}
        {{- $ca := genCA "root" 1 }}{{ "\n" -}}
        (genSignedCert "a" nil nil 1 (buildCustomCert "{{ b64enc $ca.Cert }}" "{{ b64enc $ca.Key }}")).Cert | trunc 27"#;
    oracle().check_table(&render(template).unwrap());
}

#[test]
fn bcrypt_hash_verifies() {
    let line = render(r#"{{ htpasswd "ann" "pässword" }}"#).unwrap();
    let hash = line.strip_prefix("ann:").unwrap();
    assert!(hash.starts_with("$2a$10$") && bcrypt::verify("pässword", hash).unwrap());
}
