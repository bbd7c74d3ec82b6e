# Bash completion for ebbtide. Commands and options come from --help; the rest are file names.

_ebbtide() {
    local word=$2 previous=$3 choices= i
    COMPREPLY=()
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] || continue
        ((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
        return
    done
    if [[ $word == = ]]; then
        word=
    elif [[ $previous == = ]]; then
        previous=${COMP_WORDS[COMP_CWORD - 2]}
    fi
    if ((COMP_CWORD == 1)); then
        choices="--help --version $("$1" --help | sed -n 's/^  \([a-z]*\)   *[A-Z].*/\1/p')"
    elif [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -En 's/^(  -., |      )(--[a-z-]+).*/\2/p')
    else
        case $previous in
        --swap) choices='none doa aoa wdoa swdoa vote bayes search' ;;
        --place) choices='smartpool smartpool-first-fit search cnmem torch torch-expandable bfc' ;;
        --link) choices='pcie3 pcie4 pcie5' ;;
        --format) choices='chrome csv' ;;
        ctl) choices=all ;;
        *) [[ ${COMP_WORDS[1]}$COMP_CWORD == ctl3 ]] && choices='status pause resume dump stats set' ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _ebbtide ebbtide
