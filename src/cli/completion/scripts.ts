/**
 * Each script hands the words before the cursor to `creel __complete`, so a saved one stays right after an upgrade.
 * The answer is `:files`, or one candidate on each line, with a tab and its description.
 */

export const filesAnswer = ":files";

const bash = `_creel() {
  local line=\${COMP_LINE:0:COMP_POINT} words=() word answer
  # Bash also splits at = and :, so join what has no space between.
  for word in "\${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ \${#words[@]} == 0 || $line == [[:space:]]* ]]; then words+=(""); fi
    line=\${line#"\${line%%[![:space:]]*}"}
    words[-1]+=\${line:0:\${#word}}
    line=\${line:\${#word}}
  done
  answer=$(creel __complete -- "\${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  if [[ $answer == ${filesAnswer} ]]; then
    compopt -o default
  elif [[ $answer ]]; then
    while IFS=$'\\t' read -r word _; do COMPREPLY+=("$word"); done <<<"$answer"
  fi
}
complete -F _creel creel
`;

const zsh = `#compdef creel
_creel() {
  local -a answer
  answer=(\${(f)"$(creel __complete -- "\${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  compset -P 1 '--*='
  if [[ $answer == ${filesAnswer} ]]; then
    _files
  else
    answer=(\${\${answer%$'\\t'}/$'\\t'/:})
    _describe creel answer
  fi
}
# Saved in a folder of $fpath, this file is itself the function that zsh calls.
if [[ $funcstack[1] == _creel ]]; then
  _creel "$@"
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
  compdef _creel creel
fi
`;

const fish = `function __creel_answer
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    creel __complete -- $words "$current" 2>/dev/null
end
function __creel_words
    set -l flag (commandline -ct | string match -r -- '^--[^=]+=')
    for line in (__creel_answer | string match -v -- ${filesAnswer})
        echo "$flag$line"
    end
end
complete -c creel -f -a '(__creel_words)'
complete -c creel -F -n '__creel_answer | string match -q -- ${filesAnswer}'
`;

export const scripts = { bash, zsh, fish };
