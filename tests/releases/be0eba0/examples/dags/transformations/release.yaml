description: Free staged copies once nobody holds them
schedule: 15m
feeder: {type: releases, of: stage}
packer:
  type: place
  free:
    from: ANALYSIS
    keep: [{copies: 1, in: TAPE}]
