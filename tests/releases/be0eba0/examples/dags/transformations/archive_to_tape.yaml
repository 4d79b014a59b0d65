description: Make sure that run 101 is on tape, then free its disk copies
feeder: {type: list, path: include/lists/run_101.txt}
packer:
  type: place
  copy: [{to: TAPE}]
  free:
    from: DISKS
    keep: [{copies: 1, in: TAPE}]
  limits: {remove_at_most: 100}
