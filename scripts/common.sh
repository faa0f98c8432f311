# What scripts/demo, scripts/test and .ci/run share. Source it from the top of the checkout.

jobs=${ONNXOPT_JOBS:-$(nproc)}

# Installs those of the Debian packages that are missing. Elsewhere it only names them.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is no Debian system, so these are taken to be installed: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_build_tools() {
    need_packages gcc libc6-dev make cmake libprotobuf-c-dev protobuf-c-compiler uthash-dev \
        libyajl-dev libminizip-dev zlib1g-dev "$@"
}

# need_requirements ENVIRONMENT FILE: installs the file's packages, unless it did so before.
need_requirements() {
    local stamp=$1/installed-${2//\//-}
    cmp -s "$2" "$stamp" && return
    echo "Installing $2 into $1"
    "$1/bin/python" -m pip install --quiet --disable-pip-version-check -r "$2"
    cp "$2" "$stamp"
}

need_venv() {
    if [[ ! -x .venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
        python3 -m venv .venv
    fi
    need_requirements .venv tests/requirements.txt
}
