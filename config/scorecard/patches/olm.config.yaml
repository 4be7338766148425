- op: add
  path: /stages/0/tests/-
  value:
    image: quay.io/operator-framework/scorecard-test:v1.38.0
    entrypoint: [scorecard-test, olm-bundle-validation]
    labels: {suite: olm, test: olm-bundle-validation-test}
- op: add
  path: /stages/0/tests/-
  value:
    image: quay.io/operator-framework/scorecard-test:v1.38.0
    entrypoint: [scorecard-test, olm-crds-have-validation]
    labels: {suite: olm, test: olm-crds-have-validation-test}
