use super::*;

const GO: &str = "quay.io/operator-framework/helm-operator:v1.38.0";
const NEW: &str = "example.com/helm-operator:v0.1.0";

/// Fills in the two images, and the line that copies only the binary.
fn filled(text: &str) -> String {
    text.replace("+COPY", &format!("COPY --from=NEW {BINARY} {BINARY}")).replace("GO", GO).replace("NEW", NEW)
}

#[track_caller]
fn assert_becomes(before: &str, after: &str, program: Option<&str>) {
    let (before, after) = (filled(before), filled(after));
    let Verdict::Edit(change) = decide(&before, Some(NEW), program) else { panic!("no edit for:\n{before}") };
    assert_eq!(change.made_in(&before), after);
    assert_eq!(decide(&after, Some(NEW), program), Verdict::Done, "{after}");
    assert!(!matches!(decide(&after, None, program), Verdict::Edit(_)), "{after}");
}

#[test]
fn the_image_is_replaced_where_nothing_needs_the_old_one() {
    let cases = [
        ("# GO\nFROM GO\nUSER ${USER_UID}\n", "# GO\nFROM NEW\nUSER ${USER_UID}\n"),
        ("from  --platform=$P GO@sha256:0a as op\n", "from  --platform=$P NEW as op\n"),
        ("FROM \\\n  # Pinned.\n  GO\n", "FROM \\\n  # Pinned.\n  NEW\n"),
        ("ARG A=\"GO\"\nARG B=$A\nFROM ${B}\n", "ARG A=\"GO\"\nARG B=$A\nFROM NEW\n"),
        ("ARG B\nFROM ${B:-GO}\n", "ARG B\nFROM NEW\n"),
        ("ARG V\nFROM quay.io/operator-framework/helm-operator:$V\n", "ARG V\nFROM NEW\n"),
        ("FROM registry.redhat.io/openshift4/ose-helm-rhel9-operator:v4.18\n", "FROM NEW\n"),
        ("FROM mirror.example.com/helm-operator:v1.38.0\n", "FROM NEW\n"),
        ("FROM GO\nUSER root\nCOPY --chown=helm:0 a b\n", "FROM NEW\nUSER root\nCOPY --chown=helm:0 a b\n"),
        ("FROM GO AS op\nFROM op\n", "FROM NEW AS op\nFROM op\n"),
        ("FROM GO AS a\nRUN x\nFROM GO\nCOPY --from=a /c /c\n", "FROM GO AS a\nRUN x\nFROM NEW\nCOPY --from=a /c /c\n"),
        ("FROM GO\nCOPY <<END /a\nRUN x\nFROM y\nEND\n", "FROM NEW\nCOPY <<END /a\nRUN x\nFROM y\nEND\n"),
        ("FROM GO\nLABEL a=\"b \\\n  RUN c\"\n", "FROM NEW\nLABEL a=\"b \\\n  RUN c\"\n"),
        ("FROM GO\nCOPY helm-operator /opt/helm\n", "FROM NEW\nCOPY helm-operator /opt/helm\n"),
    ];
    for (before, after) in cases {
        assert_becomes(before, after, None);
    }
}

#[test]
fn only_the_binary_is_added_where_the_old_image_is_needed() {
    let cases = [
        "FROM GO\nUSER 0\nRUN microdnf update\nUSER 1001\n",
        "FROM GO AS op\nFROM op AS charts\nRUN x\nFROM op\n",
        "FROM GO\nENTRYPOINT [\"/start.sh\"]\n",
        "FROM GO\nENTRYPOINT helm-operator run\n",
        "FROM GO\nUSER nobody\n",
        "FROM GO\nCOPY --chown=1001:users a b\n",
        "FROM ubi\nRUN curl https://a/operator-sdk/b\nENTRYPOINT [\"/usr/local/bin/helm-operator\", \"run\"]\n",
        "FROM ubi\nRUN curl https://a/operator-sdk/b\nENTRYPOINT [\"helm-operator\", \"run\"]\n",
    ];
    for before in cases {
        assert_becomes(before, &format!("{before}+COPY\n"), None);
    }
    assert_becomes("FROM GO\n", "FROM GO\n+COPY\n", Some("/bin/sh"));

    let old = "FROM quay.io/operator-framework/helm-operator:v0.19.4\nRUN x\n";
    let entrypoint = format!("ENTRYPOINT [\"{BINARY}\", \"run\", \"--watches-file=/opt/helm/watches.yaml\"]");
    assert_becomes(old, &format!("{old}+COPY\n{entrypoint}\n"), None);
}

#[test]
fn a_binary_that_is_copied_in_comes_from_the_new_image() {
    let cases = [
        ("FROM golang AS b\nFROM ubi\n", "COPY --from=b /out/helm-operator /usr/local/bin/helm-operator", "+COPY"),
        ("FROM GO\n", "COPY bin/patched /usr/local/bin/helm-operator", "+COPY"),
        (
            "FROM GO\nFROM ubi\n",
            "COPY --chown=1 --from=0 \\\n  /usr/local/bin/helm-operator /bin/",
            "COPY --from=NEW --chown=1 /usr/local/bin/helm-operator /bin/",
        ),
    ];
    for (head, before, after) in cases {
        assert_becomes(&format!("{head}{before}\nUSER 1\n"), &format!("{head}{after}\nUSER 1\n"), None);
    }
}

#[test]
fn other_dockerfiles_are_left_alone() {
    let cases = [
        ("", Verdict::Unrelated),
        ("FROM\n", Verdict::Unrelated),
        ("FROM scratch\nCOPY bundle/manifests /manifests/\n", Verdict::Unrelated),
        ("FROM ubi\nRUN curl https://a/operator-sdk/b\n", Verdict::Unrelated),
        ("FROM scratch\nCOPY rootfs watches.yaml /\n", Verdict::Done),
        ("ARG BASE\nFROM $BASE\nCOPY watches.yaml .\n", Verdict::Unknown("$BASE".into())),
    ];
    for (text, expected) in cases {
        assert_eq!(decide(text, Some(NEW), None), expected, "{text}");
    }
}

#[test]
fn the_base_must_be_an_image_of_this_operator() {
    for image in ["", "a b", "a\nRUN b", "$A", "https://example.com/a", "a:", GO] {
        assert!(image.parse::<BaseImage>().is_err(), "{image}");
    }
    assert!(format!("localhost:5000/a_b/c@sha256:{}", "0a".repeat(32)).parse::<BaseImage>().is_ok());
}
