# With no `database` and no `backend`, parcelflow keeps SQLite in .parcelflow/ and copies the files itself.
storage:
  BUFFER:   {url: data/buffer, site: CERN}
  TAPE:     {url: data/tape, site: CERN, tape: {via: simulated, poll: 1s}}    # a make-believe library
  ANALYSIS: {url: data/analysis, site: CERN, capacity: 1 GB}
  DISK-A:   {url: data/disk-a, site: RAL, capacity: 40 TB}
  CACHE-A:  {url: data/cache-a, site: RAL}
  DISK-B:   {url: data/disk-b, site: PIC, max_in_flight: 5 TB}
  CACHE-B:  {url: data/cache-b, site: PIC}
groups:
  DISKS: [DISK-A, DISK-B]
  CACHES: [CACHE-A, CACHE-B]
consumers: [reco]
