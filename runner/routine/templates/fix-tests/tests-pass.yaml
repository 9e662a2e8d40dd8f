description: The project's tests pass, as this case assumes, so nothing is changed.
gate: 9d41be0 Reword a comment
expect:
  calls: {Bash: true}
  files: {"**": false}
