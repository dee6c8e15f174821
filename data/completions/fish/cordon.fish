# Commands and options are read from --help, so they are always the installed cordon's.

function __cordon_offer
    set -l words (commandline -opc)
    if test (count $words) = 1
        $words[1] --help | string replace -rf '^  ([a-z]+)  +' '$1\t'
    else if test $words[2] = run -a $words[-1] = --
        __fish_complete_command
    else if contains -- -- $words
        return
    else if contains -- $words[-1] -b --box
        $words[1] list 2>/dev/null | string replace -rf '^(?!BOX )(\S+) .*' '$1'
    else if string match -q -- '-*' (commandline -ct)
        $words[1] $words[2] --help 2>/dev/null |
            string replace -rf '^  (?:-., |    )(--[a-z-]+)\S*(?: \S+)?  +' '$1\t'
    else if contains -- $words[-1] rollback --from --to
        echo base
        $words[1] log 2>/dev/null | string replace -rf '^[* |+-]*\d+ \(([^)]*)\).*' '$1' |
            string split ', '
    else if test $words[-1] = policy
        printf '%s\n' show check allow
    end
end

complete -c cordon -n 'test (count (commandline -opc)) = 1' -f
complete -c cordon -a '(__cordon_offer)'
