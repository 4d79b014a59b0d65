description: Keep whatever is tagged as reco on both disks
schedule: 15m
maintain: true
feeder: {type: catalogue, watch: true, where: type=reco}
packer: {type: place, copy: [{to: DISKS}]}
