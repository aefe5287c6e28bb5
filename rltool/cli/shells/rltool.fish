function __rltool_complete
    set -l before (commandline --current-process --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor)
    set -l program (commandline --current-process --tokenize)[1]
    set program (string replace --regex '^~' $HOME -- $program)
    # While it completes, fish hides the words after the cursor.
    type --query $program; and $program __complete fish "$before" "$word" "" 2>/dev/null
end
complete --command rltool --no-files --arguments '(__rltool_complete)'
