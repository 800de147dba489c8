#!/usr/bin/env bash
# Test Azure Blob and GCS on their emulators. The two providers are large, so they get an environment of
# their own, under Airflow's constraints. It needs npm, and what scripts/test-release.sh needs.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

release=3.3.1 work=$PWD/.releases/emulators
mkdir -p "$work"
npm install --prefix "$work" --silent --no-audit --no-fund --ignore-scripts --prefer-offline azurite@3.35.0 &
.venv/bin/uv venv --quiet --no-project --allow-existing --python "$(scripts/find-python.sh)" "$work/venv"
.venv/bin/uv pip install --quiet --python "$work/venv" \
  --constraints "${CONSTRAINTS:-../shared/constraints}/airflow-$release.txt" "apache-airflow==$release" \
  --editable '.[delta]' apache-airflow-providers-{google,microsoft-azure} gcp-storage-emulator==2026.7.19 pytest
wait $!

export AIRFLOW_HOME=$work/home PATH=$work/node_modules/.bin:$PATH
exec "$work/venv/bin/pytest" --noconftest -p no:cacheprovider tests/servers/emulators "$@"
