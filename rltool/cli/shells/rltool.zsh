_rltool() {
    local before="${words[1,CURRENT-1]} $QIPREFIX$PREFIX" program=${(Q)words[1]}
    local -a candidates
    compset -P '*[=,]'
    candidates=(${(f)"$("${program/#\~/$HOME}" __complete zsh \
        "$before" "$PREFIX" " ${words[CURRENT+1,-1]}" 2>/dev/null)"})
    compadd -Q -S '' -- ${(M)candidates:#*[=./:]}
    compadd -Q -- ${candidates:#*[=./:]}
    (( $#candidates ))
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef _rltool rltool
