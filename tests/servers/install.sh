#!/bin/sh
# Installs the servers that the `services` tests start: Debian's packages; MySQL, SeaweedFS, XRootD, OpenSSH,
# rclone, s5cmd and docker-compose from conda-forge; and DIRAC from PyPI. All but Debian's go under .services/.
set -eu
cd "$(dirname "$0")/../.."
mkdir -p .services

packages="mariadb-server postgresql redis-server chromium unzip gcc libmariadb-dev libssl-dev pkg-config swig"
if [ "$(dpkg-query --show --showformat='${db:Status-Status}\n' $packages 2>&1 | sort -u)" != installed ]; then
    [ "$(id -u)" = 0 ] && as_root=env || as_root="sudo env"
    $as_root apt-get update -qq
    $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages >/dev/null
fi

command -v micromamba >/dev/null || { echo "install micromamba first: MySQL comes from conda-forge" >&2; exit 1; }
micromamba create --yes --quiet --prefix "$PWD/.services/conda" --override-channels --channel conda-forge \
    mysql-server=8.4 docker-compose seaweedfs=4 xrootd=5 rclone s5cmd openssh &
conda=$!

# DIRAC has an environment of its own, because it pins libraries that Airflow needs newer. The list is
# complete, and leaves out gfal2, which directories as storage elements do not need.
.venv/bin/python -m venv --without-pip .services/dirac
.venv/bin/uv pip install --quiet --python .services/dirac/bin/python --no-deps \
    --requirement tests/servers/dirac/requirements.txt
wait $conda
