#!/bin/sh
# For `tape: {via: command}`. A file that is dirty has changed since it was archived, so it is only on disk.
while IFS= read -r path; do
    [ -e "$path" ] || continue
    case $1 in
        recall) lfs hsm_restore "$path" || exit ;;
        release) lfs hsm_cancel "$path"; lfs hsm_release "$path" || true ;;
        state)
            state=$(lfs hsm_state "$path") || exit
            case ${state#"$path"} in
                *released*lost*) word=lost ;;
                *released*) word=tape ;;
                *dirty* | *lost*) word=disk ;;
                *archived*) word=disk+tape ;;
                *) word=disk ;;
            esac
            printf '%s\t%s\n' "$word" "$path" ;;
    esac
done
