"""click's completion protocol, adapted to selectors.

click's own scripts split a selector at `:` and `=` (bash) or at `,` (fish), and append a space to
an unfinished one. These pass the command line up to the cursor, and complete file names when
clperf has no candidate.
"""

import os

from click.shell_completion import (
    CompletionItem,
    ShellComplete,
    add_completion_class,
    split_arg_string,
)

_CURSOR = "\0"  # No argument can contain it.


class _LineComplete(ShellComplete):
    def get_completion_args(self) -> tuple[list[str], str]:
        *arguments, incomplete = split_arg_string(os.environ["CLPERF_LINE"] + _CURSOR)
        return arguments[1:], incomplete.removesuffix(_CURSOR)

    def format_completion(self, item: CompletionItem[str]) -> str:
        return f"{'nospace' if item.is_extensible else 'space'},{item.value}"


class _BashComplete(_LineComplete):
    name = "bash"
    source_template = """\
%(complete_func)s() {
    local line=${COMP_LINE:0:COMP_POINT} suffix value
    COMPREPLY=()
    while IFS=, read -r suffix value; do
        [[ $value ]] && COMPREPLY+=("$value")
        [[ $suffix == nospace ]] && compopt -o nospace 2>/dev/null
    done < <(CLPERF_LINE=$line CLPERF_WORD=$2 %(complete_var)s=bash_complete "${1/#\\~/$HOME}")
    return 0
}
complete -o default -o nosort -F %(complete_func)s %(prog_name)s
"""

    def format_completion(self, item: CompletionItem[str]) -> str:
        # Readline replaces only CLPERF_WORD, the text after the last `:` or `=`.
        prefix = self.get_completion_args()[1].removesuffix(os.environ["CLPERF_WORD"])
        suffix, _, value = super().format_completion(item).partition(",")
        return f"{suffix},{value.removeprefix(prefix)}"


class _ZshComplete(_LineComplete):
    name = "zsh"
    source_template = """\
#compdef %(prog_name)s
%(complete_func)s() {
    local line="${words[1,CURRENT-1]} $PREFIX"
    local -a reply=(${(f)"$(CLPERF_LINE=$line %(complete_var)s=zsh_complete %(prog_name)s)"})
    compset -P '--[a-z-]##='
    (( $#reply )) || { _files; return }
    compadd -U -i "$IPREFIX" -V words -- ${${(M)reply:#space,*}#*,}
    compadd -U -i "$IPREFIX" -V words -Q -S '' -- ${${(M)reply:#nospace,*}#*,}
    return 0
}
compdef %(complete_func)s %(prog_name)s
"""


class _FishComplete(_LineComplete):
    name = "fish"
    source_template = """\
function %(complete_func)s
    set -lx CLPERF_LINE (commandline -cp | string collect)
    set -l option (string match -r -- '^--[a-z-]+=' (commandline -ct))
    env %(complete_var)s=fish_complete %(prog_name)s | string replace -rf -- '^[a-z]+,' "$option"
    or __fish_complete_path (commandline -ct)
end
complete -f -k -c %(prog_name)s -a '(%(complete_func)s)'
"""


def register_shells() -> None:
    for shell in (_BashComplete, _ZshComplete, _FishComplete):
        add_completion_class(shell)
