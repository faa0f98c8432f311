# bash completion for onnxopt. Flags, targets, passes and their options come from the program itself.

_onnxopt_words() {
    local program=$1 word=$2 previous=$3 last pass command=()
    case $previous in
    -p | --pipeline | --print-after | --help)
        last=${word##*[,(]}
        pass=${word%(*}
        pass=${pass##*[,(]}
        if [[ $word == *\(* && ${word##*\(} != *\)* && $pass != repeat ]]; then
            "$program" --help "$pass" 2>/dev/null | sed -n 's/^  \([a-z0-9-]*=\).*/\1/p'
        else
            "$program" --list-passes | sed -n 's/^  \([a-z][a-z0-9_-]*\).*/\1/p'
        fi | while read -r name; do
            [[ $name != "$last"* ]] || printf '%s\n' "${word%"$last"}$name"
        done
        ;;
    --target)
        compgen -W "$("$program" --list-targets | sed -n 's/^  \([a-z][a-z0-9_-]*\).*/\1/p')" -- "$word"
        compgen -f -- "$word"
        ;;
    *)
        if [[ $word == -* ]]; then
            [[ ${COMP_WORDS[1]-} != train ]] || command=(train)
            compgen -W "$("$program" "${command[@]}" --help | grep -o -e '--[a-z-]*' | sort -u)" -- "$word"
        elif [[ $previous == "$program" ]]; then
            compgen -W "train info diff test" -- "$word"
            compgen -f -- "$word"
        fi
        ;;
    esac
}

_onnxopt() {
    mapfile -t COMPREPLY < <(_onnxopt_words "$1" "$2" "$3")
    if [[ $3 == -p || $3 == --pipeline ]]; then
        compopt -o nospace +o filenames 2>/dev/null || true
    fi
}

complete -o default -o filenames -F _onnxopt onnxopt
