description: Two selections of each event file, computed once and on the way
feeder: {type: scan, at: BUFFER, under: /exp/events, include: ['*.parquet'], min_age: 0s}
packer:
  type: derive
  from: BUFFER
  sinks:
    analysis:
      to: DISK-A
      under: /exp/slim
      where: pt > 20
      columns: {event: event, pt: pt / 1000, r: sqrt(x*x + y*y)}
      estimate: 0.5
    monitor:
      to: CACHE-A
      under: /exp/mon
      where: pt > 20 and run = 7
      columns: {r: sqrt(x*x + y*y)}
      estimate: 0.1
