#!/usr/bin/env bash
# Print the path of a Python 3.12, for which Airflow's constraints were made.
set -euo pipefail
cd "$(dirname "$0")/.."

candidates=(python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python .releases/python/bin/python)
[[ -z ${PYTHON312:-} ]] || candidates=("$PYTHON312")
for python in "${candidates[@]}"; do
  "$python" -c 'import sys; assert sys.version_info[:2] == (3, 12); print(sys.executable)' 2>/dev/null && exit
done
echo "Python 3.12 is needed. Put python3.12 on the PATH, or name it in PYTHON312." >&2
exit 1
