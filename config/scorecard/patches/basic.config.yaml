- op: add
  path: /stages/0/tests/-
  value:
    image: quay.io/operator-framework/scorecard-test:v1.38.0
    entrypoint: [scorecard-test, basic-check-spec]
    labels: {suite: basic, test: basic-check-spec-test}
