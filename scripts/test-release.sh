#!/usr/bin/env bash
# Install the package beside one Airflow release, under that release's constraints, and test it there.
#
#   scripts/test-release.sh 3.2.1 wheel [pytest's arguments]   the wheel with every extra, then the tests
#   scripts/test-release.sh 3.3.1 git                          the last commit with no extra, then the demo
#
# Run `make install` first. CONSTRAINTS is the folder of airflow-<release>.txt, and PYTHON312 a Python 3.12.
set -euo pipefail
cd "$(dirname "$0")/.."
unset PYTHONPATH PYTHONDONTWRITEBYTECODE

release=$1 origin=$2
shift 2
root=$PWD
uv=$root/.venv/bin/uv
constraints=$(realpath --canonicalize-missing "${CONSTRAINTS:-../shared/constraints}/airflow-$release.txt")
if [[ ! -f $constraints ]]; then
  echo "There is no $constraints. Save Airflow's constraints for $release on Python 3.12 there," \
    "or name their folder in CONSTRAINTS. The README has their address." >&2
  exit 1
fi
python=$(scripts/find-python.sh)

# The tests run in a copy without the package's source, so that only what was installed can be imported.
work=$root/.releases/$release-$origin
rm -rf "$work"
mkdir -p "$work"
cp -r tests dags_examples docs README.md pyproject.toml "$work"
ln -sfn ../../shared .releases/shared
cd "$work"

"$uv" venv --quiet --no-project --python "$python" venv
export VIRTUAL_ENV=$work/venv PATH=$work/venv/bin:$PATH
install() { "$uv" pip install --quiet --compile-bytecode --constraints "$constraints" "apache-airflow==$release" "$@"; }

if [[ $origin == git ]]; then
  install pip
  pip install --quiet --disable-pip-version-check --constraint "$constraints" "apache-airflow==$release" \
    "airflow-provider-drift @ git+file://$root"
  exec python dags_examples/demo.py "$work/home"
fi

# What the constraints leave free is tested at its floor.
install --resolution lowest-direct --requirements "$root/pyproject.toml" --all-extras
"$uv" build --quiet --wheel --out-dir dist "$root"
extras=$(python -c 'import sys, tomllib
print(",".join(tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"]))' <pyproject.toml)
install "$(echo dist/*.whl)[$extras]" --group releases
exec pytest "$@"
