description: Empty DISK-B, leaving each file with as many disk copies as it had
feeder: {type: catalogue, at: DISK-B}
packer:
  type: place
  group_by: directory
  copy: [{to: DISKS, replace: DISK-B}]
  free: {from: DISK-B}
  limits: {in_flight: 500 GB}
