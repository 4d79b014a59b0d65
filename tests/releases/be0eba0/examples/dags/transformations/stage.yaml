description: Bring requested files to the analysis disk, and hold them there
schedule: 5m
feeder: {type: requests}
packer:
  type: place
  copy: [{to: ANALYSIS}]
