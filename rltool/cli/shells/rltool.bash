_rltool() {
    local candidate
    COMPREPLY=()
    # COMP_WORDS is cut at each = and :, so rltool gets the line. $2 is what bash will replace.
    while IFS= read -r candidate; do
        COMPREPLY+=("$candidate")
    done < <("${1/#\~/$HOME}" __complete bash \
        "${COMP_LINE:0:COMP_POINT}" "$2" "${COMP_LINE:COMP_POINT}" 2>/dev/null)
    if [[ ${COMPREPLY[0]-} == *[=./:] ]]; then
        compopt -o nospace 2>/dev/null
    fi
    return 0
}
complete -F _rltool rltool
