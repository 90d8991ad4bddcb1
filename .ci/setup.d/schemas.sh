#!/usr/bin/env bash
# Installs ajv, for the test that judges the schemas' vectors in Node. Without it that test skips.
cd "$(dirname "$0")/../../schemas" || exit 1
npm install --silent --no-audit --no-fund || echo "ajv could not be installed here, so its test will skip." >&2
