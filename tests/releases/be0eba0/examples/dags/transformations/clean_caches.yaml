description: Free the caches of files that reconstruction has processed
schedule: 15m
feeder: {type: same_as, transformation: raw_distribution}
packer:
  type: place
  wait_for: {processed_by: [raw_distribution, reco], replica_at: TAPE}
  free:
    from: CACHES
    keep: [{copies: 1, in: TAPE}]
