#!/bin/sh
# Runs the unit tests of the alerts in config/prometheus.
#
#   [PROMTOOL=promtool] hack/test-alerts.sh
set -eu

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
# promtool cannot read a PrometheusRule, but its spec is a rule file.
sed '1,/^spec:/d' config/prometheus/alerts.yaml >"$folder/rules.yaml"
cp config/prometheus/alerts_test.yaml "$folder"
${PROMTOOL:-promtool} test rules "$folder/alerts_test.yaml"
