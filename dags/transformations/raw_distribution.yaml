description: New raw data to tape, to one disk per run, and on to the cache at that site
schedule: 5m
feeder:
  type: scan
  at: BUFFER
  under: /exp/raw
  watch: true
  min_age: 0s  # The samples are complete. For real data, delete this line: a file is then taken after a quiet minute
  include: ['*.raw']
  descriptor: {run: '/raw/(\d+)/'}
packer:
  type: place
  group_by: run
  copy:
    - to: TAPE
    - name: disk
      to: DISKS
      pick: {share: {DISK-A: 70, DISK-B: 30}, by: bytes}
    - to: CACHES
      from: disk
      pick: {same_site_as: disk}
  free:
    from: BUFFER
    keep: [{copies: 1, in: TAPE}]
  limits: {in_flight: 2 TB}
