- id: tco-check
  name: tco check
  description: Fail where a cycle through a @tco function still uses stack, or where @tco can do nothing.
  entry: tco check
  language: python
  types_or: [python, jupyter]
  # Cycles cross files, so a commit that touches any of them has the whole repository checked.
  pass_filenames: false
  args: ["."]
