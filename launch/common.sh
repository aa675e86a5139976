# shellcheck shell=bash
# What the launch scripts share. Sourcing it handles a leading --help or --dry-run.

usage() { # Prints the comment at the top of the running script.
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
}

fail() {
  echo "${0##*/}: error: $1" >&2
  exit 2
}

quote() { # Prints words so that a shell reads them back unchanged.
  local word words=() apostrophe="'\\''"
  for word in "$@"; do
    [[ $word =~ ^[A-Za-z0-9_@%+=:,./-]+$ ]] || word="'${word//\'/$apostrophe}'"
    words+=("$word")
  done
  printf '%s\n' "${words[*]}"
}

run() { # Runs a command, or in a dry run prints it.
  if $dry_run; then
    quote "$@"
  else
    command -v "$1" > /dev/null || fail "$1 is not installed here; --dry-run prints the command"
    "$@"
  fi
}

read_jobs() { # Sets `commands` to the lines of a file, but for empty ones and comments.
  [[ -r $1 && ! -d $1 ]] || fail "there is no file of commands '$1'; launch/sweep.py writes one"
  local line
  commands=()
  while read -r line || [[ -n $line ]]; do
    line=${line%$'\r'}
    [[ -z $line || $line == \#* ]] || commands+=("$line")
  done < "$1"
  ((${#commands[@]})) || fail "'$1' holds no commands"
}

split_at_dashes() { # Adds what is before -- to `options`, and quotes the rest as `job`.
  while (($#)) && [[ $1 != -- ]]; do
    options+=("$1")
    shift
  done
  (($# > 1)) || fail "put the command after --, as in: -- agls --config=cifar100"
  # shellcheck disable=SC2034  # The scripts use it.
  job=$(quote "${@:2}")
}

dry_run=false
case ${1:---help} in
  -h | --help) usage && exit ;;
  --dry-run) dry_run=true && shift ;;
esac
for word in "$@"; do
  [[ $word != --dry-run ]] || fail "put --dry-run first"
done
