BEGIN TRANSACTION;
CREATE TABLE "Actions" (
	"TransformationID" BLOB NOT NULL, 
	"Phase" TEXT NOT NULL, 
	"Name" TEXT NOT NULL, 
	"Status" TEXT NOT NULL, 
	"Message" TEXT NOT NULL, 
	"Bookmark" TEXT NOT NULL, 
	"At" DATETIME NOT NULL, 
	PRIMARY KEY ("TransformationID", "Phase", "Name")
);
INSERT INTO "Actions" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Finalizing','check_fed','Passed','@["", {}, {"text": ["the feeder missed nothing", "", ""]}]','null','2026-12-30 07:02:32.171436');
INSERT INTO "Actions" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Finalizing','check_goals','Passed','@["", {}, {"text": ["the goals hold in the catalogue", "", ""]}]','null','2026-12-30 07:02:32.180733');
INSERT INTO "Actions" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Archiving','wait_for_holds','Passed','@["", {}, {"text": ["no staging request holds anything", "", ""]}]','null','2026-12-30 07:02:33.243777');
INSERT INTO "Actions" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Archiving','wait_for_dependants','Passed','@["", {}, {"text": ["no unfinished transformation depends on it", "", ""]}]','null','2026-12-30 07:02:33.247629');
INSERT INTO "Actions" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Archiving','delete_rows','Passed','','null','2026-12-30 07:02:33.262629');
INSERT INTO "Actions" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Finalizing','check_fed','Passed','@["", {}, {"text": ["the feeder missed nothing", "", ""]}]','null','2026-12-30 07:02:36.034558');
INSERT INTO "Actions" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Finalizing','check_goals','Passed','@["", {}, {"text": ["the goals hold in the catalogue", "", ""]}]','null','2026-12-30 07:02:36.049023');
CREATE TABLE "Alarms" (
	"TransformationID" BLOB NOT NULL, 
	"ParcelID" BLOB NOT NULL, 
	"Kind" TEXT NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"Outage" BOOLEAN NOT NULL, 
	"Message" TEXT NOT NULL, 
	"FirstSeen" DATETIME NOT NULL, 
	"LastSeen" DATETIME NOT NULL, 
	"Count" INTEGER NOT NULL, 
	PRIMARY KEY ("TransformationID", "ParcelID", "Kind", "StorageElement")
);
CREATE TABLE "Bans" (
	"StorageElement" TEXT NOT NULL, 
	"Since" DATETIME NOT NULL, 
	"Author" TEXT NOT NULL, 
	"Until" DATETIME, 
	PRIMARY KEY ("StorageElement")
);
CREATE TABLE "Cleanups" (
	"StorageElement" TEXT NOT NULL, 
	"Kind" TEXT NOT NULL, 
	"Name" TEXT NOT NULL, 
	"At" DATETIME NOT NULL, 
	PRIMARY KEY ("StorageElement", "Kind", "Name")
);
CREATE TABLE "DamagedCopies" (
	"StorageElement" TEXT NOT NULL, 
	"LFN" TEXT NOT NULL, 
	"State" TEXT NOT NULL, 
	PRIMARY KEY ("StorageElement", "LFN")
);
INSERT INTO "DamagedCopies" VALUES('B','/exp/differs.raw','Conflicting');
INSERT INTO "DamagedCopies" VALUES('BACKUP','/exp/policy/edited.raw','Corrupt');
INSERT INTO "DamagedCopies" VALUES('BACKUP','/exp/policy/rotten.raw','Corrupt');
INSERT INTO "DamagedCopies" VALUES('BACKUP','/exp/policy/lost.raw','Lost');
CREATE TABLE "DataParcelDeltas" (
	"ParcelID" BLOB NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"LFNCountAdded" BIGINT NOT NULL, 
	"LFNSizeAdded" BIGINT NOT NULL, 
	"LFNCountFreed" BIGINT NOT NULL, 
	"LFNSizeFreed" BIGINT NOT NULL, 
	PRIMARY KEY ("ParcelID", "StorageElement"), 
	FOREIGN KEY("ParcelID") REFERENCES "Parcels" ("ParcelID") ON DELETE CASCADE
);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C1FC48744E827E0977351AE294','TAPE',2,62,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C1FC48744E827E0977351AE294','A',2,62,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C1FC48744E827E0977351AE294','BUFFER',0,0,2,62);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C1FC48744E827E0977351AE295','TAPE',1,31,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C1FC48744E827E0977351AE295','A',1,31,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C1FC48744E827E0977351AE295','BUFFER',0,0,1,31);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C202387661808E11C1475E386B','A',1,31,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C20A9D7707B93926536664DB65','B',2,60,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C21743761EBBF9314D1284F654','TAPE',2,60,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C21743761EBBF9314D1284F654','A',2,60,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C21743761EBBF9314D1284F654','BUFFER',0,0,2,60);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C21743761EBBF9314D1284F655','TAPE',2,60,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C21743761EBBF9314D1284F655','A',2,60,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C21743761EBBF9314D1284F655','BUFFER',0,0,2,60);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C222D072498E9DA84064643889','HSM',2,72,0,0);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C2242B70D095D2DC83E2AA45F9','BUFFER',0,0,1,35);
INSERT INTO "DataParcelDeltas" VALUES(X'01A2C5C23448754F9D92C77A35D32C32','BACKUP',4,142,0,0);
CREATE TABLE "DataParcels" (
	"ParcelID" BLOB NOT NULL, 
	"Request" TEXT NOT NULL, 
	"Touches" TEXT NOT NULL, 
	"PackedBy" TEXT NOT NULL, 
	PRIMARY KEY ("ParcelID"), 
	FOREIGN KEY("ParcelID") REFERENCES "Parcels" ("ParcelID") ON DELETE CASCADE
);
INSERT INTO "DataParcels" VALUES(X'01A2C5C1FC48744E827E0977351AE294','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"TAPE,A","Files":[{"LFN":"/exp/kept/2/0.raw","Size":31},{"LFN":"/exp/kept/2/1.raw","Size":31}],"SourceSE":"BUFFER"},{"Type":"RemoveReplica","TargetSE":"BUFFER","Arguments":"{\"relies_on\": [\"A\", \"TAPE\"]}","Files":[{"LFN":"/exp/kept/2/0.raw","Size":31},{"LFN":"/exp/kept/2/1.raw","Size":31}]}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C1FC48744E827E0977351AE295','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"TAPE,A","Files":[{"LFN":"/exp/kept/2/2.raw","Size":31}],"SourceSE":"BUFFER"},{"Type":"RemoveReplica","TargetSE":"BUFFER","Arguments":"{\"relies_on\": [\"A\", \"TAPE\"]}","Files":[{"LFN":"/exp/kept/2/2.raw","Size":31}]}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C202387661808E11C1475E386A','{}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C202387661808E11C1475E386B','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"A","Files":[{"LFN":"/exp/kept/2/1.raw","Size":31,"Checksum":"a9f70a20","ChecksumType":"ADLER32"}],"SourceSE":"TAPE"}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C20A9D7707B93926536664DB65','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"B","Files":[{"LFN":"/exp/old/1/0.raw","Size":30,"Checksum":"9dfd09a9","ChecksumType":"ADLER32"},{"LFN":"/exp/old/1/1.raw","Size":30,"Checksum":"9e0309aa","ChecksumType":"ADLER32"}]}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C21743761EBBF9314D1284F654','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"TAPE,A","Files":[{"LFN":"/exp/new/3/0.raw","Size":30},{"LFN":"/exp/new/3/1.raw","Size":30}],"SourceSE":"BUFFER"},{"Type":"RemoveReplica","TargetSE":"BUFFER","Arguments":"{\"relies_on\": [\"A\", \"TAPE\"]}","Files":[{"LFN":"/exp/new/3/0.raw","Size":30},{"LFN":"/exp/new/3/1.raw","Size":30}]}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C21743761EBBF9314D1284F655','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"TAPE,A","Files":[{"LFN":"/exp/new/3/2.raw","Size":30},{"LFN":"/exp/new/3/3.raw","Size":30}],"SourceSE":"BUFFER"},{"Type":"RemoveReplica","TargetSE":"BUFFER","Arguments":"{\"relies_on\": [\"A\", \"TAPE\"]}","Files":[{"LFN":"/exp/new/3/2.raw","Size":30},{"LFN":"/exp/new/3/3.raw","Size":30}]}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C222D072498E9DA84064643889','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"HSM","Files":[{"LFN":"/exp/cold/migrating.raw","Size":37},{"LFN":"/exp/cold/on_tape.raw","Size":35}],"SourceSE":"BUFFER"}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C2242B70D095D2DC83E2AA45F9','{"Operations":[{"Type":"RemoveReplica","TargetSE":"BUFFER","Arguments":"{\"relies_on\": [\"HSM\"]}","Files":[{"LFN":"/exp/cold/on_tape.raw","Size":35,"Checksum":"df520c62","ChecksumType":"ADLER32"}]}]}','[]','manager');
INSERT INTO "DataParcels" VALUES(X'01A2C5C23448754F9D92C77A35D32C32','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"BACKUP","Files":[{"LFN":"/exp/policy/edited.raw","Size":36},{"LFN":"/exp/policy/intact.raw","Size":36},{"LFN":"/exp/policy/lost.raw","Size":34},{"LFN":"/exp/policy/rotten.raw","Size":36}],"SourceSE":"ORIGINAL"}]}','[]','manager');
CREATE TABLE "DataParcelsCounters" (
	"TransformationID" BLOB NOT NULL, 
	"Status" TEXT NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"LFNCountAdded" BIGINT NOT NULL, 
	"LFNSizeAdded" BIGINT NOT NULL, 
	"LFNCountFreed" BIGINT NOT NULL, 
	"LFNSizeFreed" BIGINT NOT NULL, 
	PRIMARY KEY ("TransformationID", "Status", "StorageElement")
);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Done','A',4,124,0,0);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Done','BUFFER',0,0,3,93);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Done','TAPE',3,93,0,0);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C206E07422B81A325693367D3D','Done','B',2,60,0,0);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Assigned','A',4,120,0,0);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Assigned','BUFFER',0,0,4,120);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Assigned','TAPE',4,120,0,0);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Done','HSM',2,72,0,0);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Done','BUFFER',0,0,1,35);
INSERT INTO "DataParcelsCounters" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','Done','BACKUP',4,142,0,0);
CREATE TABLE "DataParcelsCountersJournal" (
	"JournalID" INTEGER NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Status" TEXT NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"LFNCountAdded" BIGINT NOT NULL, 
	"LFNSizeAdded" BIGINT NOT NULL, 
	"LFNCountFreed" BIGINT NOT NULL, 
	"LFNSizeFreed" BIGINT NOT NULL, 
	PRIMARY KEY ("JournalID")
);
CREATE TABLE "Definitions" (
	"DefinitionHash" TEXT NOT NULL, 
	"Body" TEXT NOT NULL, 
	PRIMARY KEY ("DefinitionHash")
);
INSERT INTO "Definitions" VALUES('d9aff95350a2b71dcf5036fefbd4445a','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"at":"BUFFER","descriptor":{"run":"/(\\d+)/"},"exclude":[],"include":["*"],"min_age":"1m","type":"scan","under":"/exp/old","watch":false},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[{"to":["TAPE"]},{"to":["A"]}],"free":{"from":["BUFFER"],"keep":[]},"group_by":"run","limits":{"in_flight":{},"total":{}},"parcel":{"files":2,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('65390ac4a273a60b605e79eab279986e','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"at":"BUFFER","descriptor":{"run":"/(\\d+)/"},"exclude":[],"include":["*"],"min_age":"1m","type":"scan","under":"/exp/kept","watch":false},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[{"to":["TAPE"]},{"to":["A"]}],"free":{"from":["BUFFER"],"keep":[]},"group_by":"run","limits":{"in_flight":{},"total":{}},"parcel":{"files":2,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('66692211466c20e317fb5089ea0b0b2d','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"descriptor":{},"exclude":[],"include":["*"],"type":"requests"},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[{"to":["B"]}],"limits":{"in_flight":{},"total":{}},"parcel":{"files":100,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('aaaf43ff9dd6f0ed5a4c1c6ae2c22645','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"add_prefix":"","descriptor":{},"encoding":"utf-8","exclude":[],"include":["*"],"path":"old.txt","strip_prefix":"","type":"list"},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[],"free":{"from":["A"],"keep":[]},"limits":{"in_flight":{},"total":{}},"parcel":{"files":100,"max_wait":"0s"},"type":"place","wait_for":{"grace":"0s","processed_by":["reco"]}},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('bc9301fafe834c4e55b9bbafa552e8cd','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"add_prefix":"","descriptor":{},"encoding":"utf-8","exclude":[],"include":["*"],"path":"checksums.csv","strip_prefix":"","type":"list"},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[],"free":{"from":["TAPE"],"keep":[]},"limits":{"in_flight":{},"total":{}},"parcel":{"files":100,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('87107d93aa27c1876b8b8f72630f3fbc','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"at":"BUFFER","descriptor":{"run":"/(\\d+)/"},"exclude":[],"include":["*"],"min_age":"1m","type":"scan","under":"/exp/new","watch":false},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[{"to":["TAPE"]},{"to":["A"]}],"free":{"from":["BUFFER"],"keep":[]},"group_by":"run","limits":{"in_flight":{},"total":{}},"parcel":{"files":2,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('a614333ebc60cf95b996f30e5a2ea791','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"at":"BUFFER","descriptor":{},"exclude":[],"include":["*"],"min_age":"1m","type":"scan","under":"/exp/cold","watch":false},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[{"to":["HSM"]}],"free":{"from":["BUFFER"],"keep":[]},"limits":{"in_flight":{},"total":{}},"parcel":{"files":100,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('672c2848ca796f76f1c85ef01ba2f06e','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"add_prefix":"","descriptor":{},"encoding":"utf-8","exclude":[],"include":["*"],"path":"cold.txt","strip_prefix":"","type":"list"},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[{"to":["B"]}],"limits":{"in_flight":{},"total":{}},"parcel":{"files":100,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('adcea0f857ad2e6ba0e312f1fdd786e3','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"at":"ORIGINAL","descriptor":{},"exclude":[],"include":["*"],"min_age":"1m","type":"scan","under":"/","watch":false},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"maintain":true,"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[{"to":["ORIGINAL"]},{"to":["BACKUP"]}],"limits":{"in_flight":{},"total":{}},"parcel":{"files":100,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
INSERT INTO "Definitions" VALUES('02b85d4ec3a86f76130b6805d8b985a9','{"after":[],"airflow":{"retries":2},"archive":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"cancel":[{"type":"wait_for_holds"},{"type":"wait_for_dependants"}],"description":"","feeder":{"at":["CACHE"],"descriptor":{},"exclude":[],"include":["*"],"type":"catalogue","under":"/","watch":false},"finalize":[{"type":"check_fed"},{"type":"check_goals"}],"on_failure":{"max_errors":3,"pause_above":0.5,"pause_after":100,"type":"retry"},"packer":{"copy":[],"free":{"above":"90.000000%","down_to":"50.000000%","from":["CACHE"],"keep":[]},"limits":{"in_flight":{},"total":{}},"parcel":{"files":100,"max_wait":"0s"},"type":"place"},"stuck_after":"6h","tags":[],"timezone":"UTC","workers":1}');
CREATE TABLE "FileClaims" (
	"LFN" TEXT NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"ParcelID" BLOB NOT NULL, 
	PRIMARY KEY ("LFN")
);
INSERT INTO "FileClaims" VALUES('/exp/new/3/0.raw',X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F654');
INSERT INTO "FileClaims" VALUES('/exp/new/3/1.raw',X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F654');
INSERT INTO "FileClaims" VALUES('/exp/new/3/2.raw',X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F655');
INSERT INTO "FileClaims" VALUES('/exp/new/3/3.raw',X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F655');
CREATE TABLE "Files" (
	"LFN" TEXT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	"Created" DATETIME NOT NULL, 
	"Checksum" BIGINT, 
	PRIMARY KEY ("LFN")
);
INSERT INTO "Files" VALUES('/exp/old/1/0.raw',30,'2001-09-09 01:46:40.000000',2650605993);
INSERT INTO "Files" VALUES('/exp/old/1/1.raw',30,'2001-09-09 01:46:40.000000',2650999210);
INSERT INTO "Files" VALUES('/exp/kept/2/0.raw',31,'2001-09-09 01:46:40.000000',2851146271);
INSERT INTO "Files" VALUES('/exp/kept/2/1.raw',31,'2001-09-09 01:46:40.000000',2851539488);
INSERT INTO "Files" VALUES('/exp/kept/2/2.raw',31,'2001-09-09 01:46:40.000000',2851932705);
INSERT INTO "Files" VALUES('/exp/new/3/0.raw',30,'2001-09-09 01:46:40.000000',NULL);
INSERT INTO "Files" VALUES('/exp/new/3/1.raw',30,'2001-09-09 01:46:40.000000',NULL);
INSERT INTO "Files" VALUES('/exp/new/3/2.raw',30,'2001-09-09 01:46:40.000000',NULL);
INSERT INTO "Files" VALUES('/exp/new/3/3.raw',30,'2001-09-09 01:46:40.000000',NULL);
INSERT INTO "Files" VALUES('/exp/new/calibration.raw',38,'2001-09-09 01:46:40.000000',NULL);
INSERT INTO "Files" VALUES('/exp/differs.raw',9,'2001-09-09 01:46:40.000000',NULL);
INSERT INTO "Files" VALUES('/exp/cold/migrating.raw',37,'2001-09-09 01:46:40.000000',4205776190);
INSERT INTO "Files" VALUES('/exp/cold/on_tape.raw',35,'2001-09-09 01:46:40.000000',3746696290);
INSERT INTO "Files" VALUES('/exp/policy/edited.raw',36,'2001-09-09 01:46:40.000000',3996060889);
INSERT INTO "Files" VALUES('/exp/policy/intact.raw',36,'2001-09-09 01:46:40.000000',4007398637);
INSERT INTO "Files" VALUES('/exp/policy/lost.raw',34,'2001-09-09 01:46:40.000000',3570732076);
INSERT INTO "Files" VALUES('/exp/policy/rotten.raw',36,'2001-09-09 01:46:40.000000',4023061766);
INSERT INTO "Files" VALUES('/exp/dumped.raw',29,'2001-09-09 01:46:40.000000',NULL);
CREATE TABLE "Holds" (
	"TransformationID" BLOB NOT NULL, 
	"InputID" BLOB NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"LFN" TEXT NOT NULL, 
	"Request" TEXT NOT NULL, 
	PRIMARY KEY ("TransformationID", "InputID", "StorageElement")
);
INSERT INTO "Holds" VALUES(X'01A2C5C206E07422B81A325693367D3D',X'01A2C5C20A5C77DE8C8C2A0FB0F58750','B','/exp/old/1/0.raw','held');
INSERT INTO "Holds" VALUES(X'01A2C5C206E07422B81A325693367D3D',X'01A2C5C20A5C77DE8C8C2A0FB0F58751','B','/exp/old/1/1.raw','held');
CREATE TABLE "Inputs" (
	"TransformationID" BLOB NOT NULL, 
	"InputID" BLOB NOT NULL, 
	"InputHash" BLOB NOT NULL, 
	"LFN" TEXT NOT NULL, 
	"LFNSize" BIGINT NOT NULL, 
	"Descriptor" TEXT NOT NULL, 
	"Status" TEXT NOT NULL, 
	"ErrorCount" INTEGER NOT NULL, 
	"Cause" TEXT NOT NULL, 
	"StorageElements" TEXT NOT NULL, 
	"Detail" TEXT NOT NULL, 
	"Remedy" TEXT NOT NULL, 
	"Appeared" DATETIME NOT NULL, 
	"Since" DATETIME NOT NULL, 
	"Due" DATETIME NOT NULL, 
	"Receipt" INTEGER NOT NULL, "Checksum" BIGINT, "Refused" BOOLEAN, 
	PRIMARY KEY ("TransformationID", "InputID"), 
	CONSTRAINT "InputsByLFN" UNIQUE ("TransformationID", "LFN", "InputHash")
);
INSERT INTO "Inputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C1FC0C747D9740465F13C10773',X'3E0FEED9549DA3AE103BCC94DC10790B','/exp/kept/2/0.raw',31,'{"run":"2"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:34.545155','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C1FC0C747D9740465F13C10774',X'3EF05CA00725750F4769E78F1A1494C9','/exp/kept/2/1.raw',31,'{"run":"2"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:34.545155','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C1FC0C747D9740465F13C10775',X'85288584E8231E5CCF81CBB0419D413C','/exp/kept/2/2.raw',31,'{"run":"2"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:34.545155','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C201CD7454B0634D3565FA86FF',X'0764B94C8A08E907436E8CFCA5875A6B','/exp/kept/2/0.raw',31,'{"round":"repair","run":"2"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:35.841195','1970-01-01 00:00:00.000000',2,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C201CD7454B0634D3565FA8700',X'353890B1054F169CEC3E03DFD1C0BBAB','/exp/kept/2/1.raw',31,'{"round":"repair","run":"2"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:35.958694','1970-01-01 00:00:00.000000',3,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C201CD7454B0634D3565FA8701',X'C795D50C27C890FB485BE4525E7EB588','/exp/kept/2/2.raw',31,'{"round":"repair","run":"2"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:35.841195','1970-01-01 00:00:00.000000',2,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C206E07422B81A325693367D3D',X'01A2C5C20A5C77DE8C8C2A0FB0F58750',X'9F576073F97D564E7D49671FD07201E9','/exp/old/1/0.raw',30,'{"staging_request":"held"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:38.139303','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C206E07422B81A325693367D3D',X'01A2C5C20A5C77DE8C8C2A0FB0F58751',X'F87D75215DA0917039A65BA738DE2E20','/exp/old/1/1.raw',30,'{"staging_request":"held"}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:38.139303','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2',X'01A2C5C20EC777C8B9BE591A360E6886',X'B1B056186715316C497A875C1ECFE663','/exp/old/1/0.raw',30,'{}','Unassigned',0,'@NOT_MARKED_YET-c4b67639df0df6f7','','@["NOT_MARKED_YET", {"name": "reco"}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:39.101925','2026-12-30 07:12:39.101849',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2',X'01A2C5C20EC777C8B9BE591A360E6887',X'7A399322BFE72E78C73267493244994F','/exp/old/1/1.raw',30,'{}','Unassigned',0,'@NOT_MARKED_YET-c4b67639df0df6f7','','@["NOT_MARKED_YET", {"name": "reco"}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:39.101925','2026-12-30 07:12:39.101849',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2125974538B08EA5DAECB865F',X'01A2C5C2127474ECBFF99D772A8F4538',X'7B03119A901C3B56BEDD936368393AD2','/exp/kept/2/0.raw',31,'{}','Problematic',0,'@OTHER_CHECKSUM-1349cde127705c16','','@["OTHER_CHECKSUM", {}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:40.045142','1970-01-01 00:00:00.000000',0,195936478,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C216EC72C2AADC10F9F5FAAD16',X'4A70017DB6E55F96C3A21DA0965F4A32','/exp/new/3/0.raw',30,'{"run":"3"}','Assigned',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:41.220861','1970-01-01 00:00:00.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C216EC72C2AADC10F9F5FAAD17',X'20EC90FE0B42EDF3FD1D37F8A88131D5','/exp/new/3/1.raw',30,'{"run":"3"}','Assigned',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:41.220861','1970-01-01 00:00:00.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C216EC72C2AADC10F9F5FAAD18',X'ED60C4637AE08213ABD57E3019A7B6BE','/exp/new/3/2.raw',30,'{"run":"3"}','Assigned',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:41.220861','1970-01-01 00:00:00.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C216EC72C2AADC10F9F5FAAD19',X'9B7167C58E4BD62860E55F6E9B8108E3','/exp/new/3/3.raw',30,'{"run":"3"}','Assigned',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:41.220861','1970-01-01 00:00:00.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C216EC72C2AADC10F9F5FAAD1A',X'CEC629368B27CF97DE0FF49347DB7919','/exp/new/calibration.raw',38,'{}','Problematic',0,'@NO_MATCH-3832216ebf91e2a7','','@["NO_MATCH", {"key": "run"}, {"pattern": "/(\\d+)/"}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:41.132897','1970-01-01 00:00:00.000000',0,NULL,1);
INSERT INTO "Inputs" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0',X'01A2C5C222767420A56444A3131BDCED',X'4B668EDB86311F1F7AE5266755CA943E','/exp/cold/migrating.raw',37,'{}','Unassigned',0,'@MIGRATING-4c0ad6f728ab2020','','@["MIGRATING", {"se": "HSM"}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:44.525518','2026-12-30 07:12:44.779170',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0',X'01A2C5C222767420A56444A3131BDCEE',X'4A5B6B9FAC025E59968BE7CE6FF3C1B3','/exp/cold/on_tape.raw',35,'{}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:44.689207','1970-01-01 00:00:00.000000',2,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C22DE673B29761DAC4F856AD2A',X'01A2C5C22E107566BBA3DA78122BEE06',X'4A5B6B9FAC025E59968BE7CE6FF3C1B3','/exp/cold/on_tape.raw',35,'{}','Unassigned',0,'@RECALLING-4c0ad6f728ab2020','B','@["RECALLING", {"se": "HSM"}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:47.181038','2026-12-30 07:12:47.180975',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C233CC7721B3269BB347075CCF',X'E08484ACFD8F4A6FBB3E7F1A40C31166','/exp/policy/edited.raw',36,'{}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:48.880261','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C233CC7721B3269BB347075CD0',X'89D465AA1412309A1B3C248D0CBA3F5C','/exp/policy/intact.raw',36,'{}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:48.880261','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C233CC7721B3269BB347075CD1',X'7FA6B8478A3124965298B82EC13D0DCE','/exp/policy/lost.raw',34,'{}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:48.880261','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C233CC7721B3269BB347075CD2',X'996D48AEE1EC50719431A1E94A566579','/exp/policy/rotten.raw',36,'{}','Processed',0,'','','','','2001-09-09 01:46:40.000000','2026-12-30 07:02:48.880261','1970-01-01 00:00:00.000000',1,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C243BB7651B5734E7636570610',X'5A842ECDC6C7087F8AE12696DE5A6E69','/exp/policy/edited.raw',36,'{"round":"maintain:repair-01a2c5c243b670b9beb99da662a43db6"}','Unassigned',0,'@LAST_COPY_FIRST-1349cde127705c16','','@["LAST_COPY_FIRST", {}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:52.604959','1970-01-01 00:00:00.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C243BB7651B5734E7636570611',X'7B06878FFBA9186095727D772A4663E6','/exp/policy/lost.raw',34,'{"round":"maintain:repair-01a2c5c243b670b9beb99da662a43db6"}','Unassigned',0,'@LAST_COPY_FIRST-1349cde127705c16','','@["LAST_COPY_FIRST", {}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:52.604959','1970-01-01 00:00:00.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C243BB7651B5734E7636570612',X'45C3F3A0061938370B13882321005F29','/exp/policy/rotten.raw',36,'{"round":"maintain:repair-01a2c5c243b670b9beb99da662a43db6"}','Unassigned',0,'@LAST_COPY_FIRST-1349cde127705c16','','@["LAST_COPY_FIRST", {}, {}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:52.604959','1970-01-01 00:00:00.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7',X'01A2C5C250B77307B677AF524505D1B4',X'593049DD7CCFC8DF1F72E5CBBAE80686','/exp/dumped.raw',29,'{}','Unassigned',0,'@BELOW_MARK-4abbc130b35b28af','','@["BELOW_MARK", {"se": "CACHE"}, {"above": 90.0}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:56.061513','7031-09-10 01:46:40.000000',0,NULL,0);
INSERT INTO "Inputs" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7',X'01A2C5C250B77307B677AF524505D1B5',X'89D465AA1412309A1B3C248D0CBA3F5C','/exp/policy/intact.raw',36,'{}','Unassigned',0,'@BELOW_MARK-4abbc130b35b28af','','@["BELOW_MARK", {"se": "CACHE"}, {"above": 90.0}]','','2001-09-09 01:46:40.000000','2026-12-30 07:02:56.061513','7031-09-10 01:46:40.000000',0,NULL,0);
CREATE TABLE "LinkUsers" (
	"Lease" BLOB NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Seen" DATETIME NOT NULL, 
	"Links" TEXT NOT NULL, 
	PRIMARY KEY ("Lease")
);
CREATE TABLE "Losses" (
	"LFN" TEXT NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"State" TEXT NOT NULL, 
	"At" DATETIME NOT NULL, 
	"Logged" BOOLEAN NOT NULL, 
	PRIMARY KEY ("LFN", "StorageElement")
);
INSERT INTO "Losses" VALUES('/exp/kept/2/1.raw','A','Lost','2026-12-30 07:02:35.829467',1);
INSERT INTO "Losses" VALUES('/exp/differs.raw','B','Conflicting','2026-12-30 07:02:42.984198',1);
INSERT INTO "Losses" VALUES('/exp/policy/edited.raw','BACKUP','Corrupt','2026-12-30 07:02:51.265109',1);
INSERT INTO "Losses" VALUES('/exp/policy/rotten.raw','BACKUP','Corrupt','2026-12-30 07:02:51.265109',1);
INSERT INTO "Losses" VALUES('/exp/policy/lost.raw','BACKUP','Lost','2026-12-30 07:02:51.479033',1);
CREATE TABLE "Marks" (
	"Consumer" TEXT NOT NULL, 
	"LFN" TEXT NOT NULL, 
	"At" DATETIME NOT NULL, 
	PRIMARY KEY ("Consumer", "LFN")
);
CREATE TABLE "ParcelInputs" (
	"TransformationID" BLOB NOT NULL, 
	"ParcelID" BLOB NOT NULL, 
	"InputID" BLOB NOT NULL, 
	PRIMARY KEY ("TransformationID", "ParcelID", "InputID")
);
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C1FC48744E827E0977351AE294',X'01A2C5C1FC0C747D9740465F13C10773');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C1FC48744E827E0977351AE294',X'01A2C5C1FC0C747D9740465F13C10774');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C1FC48744E827E0977351AE295',X'01A2C5C1FC0C747D9740465F13C10775');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C202387661808E11C1475E386A',X'01A2C5C201CD7454B0634D3565FA86FF');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C202387661808E11C1475E386A',X'01A2C5C201CD7454B0634D3565FA8701');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23',X'01A2C5C202387661808E11C1475E386B',X'01A2C5C201CD7454B0634D3565FA8700');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C206E07422B81A325693367D3D',X'01A2C5C20A9D7707B93926536664DB65',X'01A2C5C20A5C77DE8C8C2A0FB0F58750');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C206E07422B81A325693367D3D',X'01A2C5C20A9D7707B93926536664DB65',X'01A2C5C20A5C77DE8C8C2A0FB0F58751');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F654',X'01A2C5C216EC72C2AADC10F9F5FAAD16');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F654',X'01A2C5C216EC72C2AADC10F9F5FAAD17');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F655',X'01A2C5C216EC72C2AADC10F9F5FAAD18');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A',X'01A2C5C21743761EBBF9314D1284F655',X'01A2C5C216EC72C2AADC10F9F5FAAD19');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0',X'01A2C5C222D072498E9DA84064643889',X'01A2C5C222767420A56444A3131BDCED');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0',X'01A2C5C222D072498E9DA84064643889',X'01A2C5C222767420A56444A3131BDCEE');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0',X'01A2C5C2242B70D095D2DC83E2AA45F9',X'01A2C5C222767420A56444A3131BDCEE');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C23448754F9D92C77A35D32C32',X'01A2C5C233CC7721B3269BB347075CCF');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C23448754F9D92C77A35D32C32',X'01A2C5C233CC7721B3269BB347075CD0');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C23448754F9D92C77A35D32C32',X'01A2C5C233CC7721B3269BB347075CD1');
INSERT INTO "ParcelInputs" VALUES(X'01A2C5C2337077799077EB1CBC35DABD',X'01A2C5C23448754F9D92C77A35D32C32',X'01A2C5C233CC7721B3269BB347075CD2');
CREATE TABLE "ParcelflowSchema" (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT "ParcelflowSchema_pkc" PRIMARY KEY (version_num)
);
INSERT INTO "ParcelflowSchema" VALUES('0006');
CREATE TABLE "Parcels" (
	"ParcelID" BLOB NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Status" TEXT NOT NULL, 
	"DefinitionHash" TEXT NOT NULL, 
	"Backend" TEXT NOT NULL, 
	"Inputs" INTEGER NOT NULL, 
	"Submissions" INTEGER NOT NULL, 
	"Temporary" BOOLEAN NOT NULL, 
	"Since" DATETIME NOT NULL, 
	"Overdue" BOOLEAN NOT NULL, 
	"Stopped" DATETIME, 
	"Deadline" DATETIME, 
	"RecoveryOf" BLOB, "Partial" BOOLEAN, 
	PRIMARY KEY ("ParcelID")
);
INSERT INTO "Parcels" VALUES(X'01A2C5C1FC48744E827E0977351AE294',X'01A2C5C1FBEF76EE83574C965D0C8E23','Done','65390ac4a273a60b605e79eab279986e','builtin',2,1,0,'2026-12-30 07:02:34.543488',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C1FC48744E827E0977351AE295',X'01A2C5C1FBEF76EE83574C965D0C8E23','Done','65390ac4a273a60b605e79eab279986e','builtin',1,1,0,'2026-12-30 07:02:34.543488',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C202387661808E11C1475E386A',X'01A2C5C1FBEF76EE83574C965D0C8E23','Done','65390ac4a273a60b605e79eab279986e','builtin',2,0,0,'2026-12-30 07:02:35.832998',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C202387661808E11C1475E386B',X'01A2C5C1FBEF76EE83574C965D0C8E23','Done','65390ac4a273a60b605e79eab279986e','builtin',1,1,0,'2026-12-30 07:02:35.956642',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C20A9D7707B93926536664DB65',X'01A2C5C206E07422B81A325693367D3D','Done','66692211466c20e317fb5089ea0b0b2d','builtin',2,1,1,'2026-12-30 07:02:38.137117',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C21743761EBBF9314D1284F654',X'01A2C5C216B6738B9A84B61E6D2EC32A','Assigned','87107d93aa27c1876b8b8f72630f3fbc','builtin',2,1,0,'2026-12-30 07:02:41.283363',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C21743761EBBF9314D1284F655',X'01A2C5C216B6738B9A84B61E6D2EC32A','Assigned','87107d93aa27c1876b8b8f72630f3fbc','builtin',2,1,0,'2026-12-30 07:02:41.283363',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C222D072498E9DA84064643889',X'01A2C5C22250700EAFCDEDFFAB802FA0','Done','a614333ebc60cf95b996f30e5a2ea791','builtin',2,1,0,'2026-12-30 07:02:44.392199',0,NULL,NULL,NULL,1);
INSERT INTO "Parcels" VALUES(X'01A2C5C2242B70D095D2DC83E2AA45F9',X'01A2C5C22250700EAFCDEDFFAB802FA0','Done','a614333ebc60cf95b996f30e5a2ea791','builtin',1,1,0,'2026-12-30 07:02:44.687729',0,NULL,NULL,NULL,0);
INSERT INTO "Parcels" VALUES(X'01A2C5C23448754F9D92C77A35D32C32',X'01A2C5C2337077799077EB1CBC35DABD','Done','adcea0f857ad2e6ba0e312f1fdd786e3','builtin',4,1,0,'2026-12-30 07:02:48.878387',0,NULL,NULL,NULL,0);
CREATE TABLE "PluginState" (
	"TransformationID" BLOB NOT NULL, 
	"StateKey" TEXT NOT NULL, 
	"Value" TEXT NOT NULL, 
	PRIMARY KEY ("TransformationID", "StateKey")
);
INSERT INTO "PluginState" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','parcelflow:limits','["65390ac4a273a60b605e79eab279986e",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','group:TAPE:2','{"at":"2026-12-30T07:02:34.293232+00:00","ses":["TAPE"]}');
INSERT INTO "PluginState" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','group:A:2','{"at":"2026-12-30T07:02:34.293232+00:00","ses":["A"]}');
INSERT INTO "PluginState" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','parcelflow:rounds','{"fed":[3,93],"processed":[3,93],"restored":{"2026-12-30":{"A":[1,31]}}}');
INSERT INTO "PluginState" VALUES(X'01A2C5C206E07422B81A325693367D3D','fed:held','true');
INSERT INTO "PluginState" VALUES(X'01A2C5C206E07422B81A325693367D3D','parcelflow:limits','["66692211466c20e317fb5089ea0b0b2d",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2','parcelflow:limits','["aaaf43ff9dd6f0ed5a4c1c6ae2c22645",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C2125974538B08EA5DAECB865F','parcelflow:limits','["bc9301fafe834c4e55b9bbafa552e8cd",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','parcelflow:limits','["87107d93aa27c1876b8b8f72630f3fbc",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','group:TAPE:3','{"at":"2026-12-30T07:02:41.191200+00:00","ses":["TAPE"]}');
INSERT INTO "PluginState" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','group:A:3','{"at":"2026-12-30T07:02:41.191200+00:00","ses":["A"]}');
INSERT INTO "PluginState" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','parcelflow:limits','["a614333ebc60cf95b996f30e5a2ea791",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C22DE673B29761DAC4F856AD2A','parcelflow:limits','["672c2848ca796f76f1c85ef01ba2f06e",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','parcelflow:limits','["adcea0f857ad2e6ba0e312f1fdd786e3",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
INSERT INTO "PluginState" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','parcelflow:rounds','{"fed":[3,106],"processed":[0,0],"restored":{}}');
INSERT INTO "PluginState" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7','parcelflow:limits','["02b85d4ec3a86f76130b6805d8b985a9",{"A":[null,0,null],"B":[null,0,null],"BACKUP":[null,0,null],"BUFFER":[null,0,null],"CACHE":[1000000,0,null],"HSM":[null,0,null],"ORIGINAL":[null,0,null],"TAPE":[null,0,null]}]');
CREATE TABLE "RMSIDs" (
	"ParcelID" BLOB NOT NULL, 
	"RequestID" BIGINT NOT NULL, 
	PRIMARY KEY ("ParcelID"), 
	FOREIGN KEY("ParcelID") REFERENCES "Parcels" ("ParcelID") ON DELETE CASCADE, 
	CONSTRAINT "RMSIDsByRequest" UNIQUE ("RequestID")
);
CREATE TABLE "Recalls" (
	"StorageElement" TEXT NOT NULL, 
	"LFN" TEXT NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Size" BIGINT NOT NULL, 
	"Since" DATETIME NOT NULL, 
	"Asked" DATETIME, 
	"Ticket" TEXT NOT NULL, 
	"Online" BOOLEAN NOT NULL, 
	"Failures" INTEGER NOT NULL, 
	PRIMARY KEY ("StorageElement", "LFN")
);
INSERT INTO "Recalls" VALUES('HSM','/exp/cold/on_tape.raw',X'01A2C5C22DE673B29761DAC4F856AD2A',35,'2026-12-30 07:02:47.214774','2026-12-30 07:02:47.231171','',0,0);
CREATE TABLE "ReceiptIndex" (
	"LFN" TEXT NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Number" INTEGER NOT NULL, 
	PRIMARY KEY ("LFN", "TransformationID", "Number")
);
INSERT INTO "ReceiptIndex" VALUES('/exp/old/1/0.raw',X'01A2C5C1F1AB70E0837C0F039AFC3B17',1);
INSERT INTO "ReceiptIndex" VALUES('/exp/old/1/1.raw',X'01A2C5C1F1AB70E0837C0F039AFC3B17',1);
INSERT INTO "ReceiptIndex" VALUES('/exp/kept/2/1.raw',X'00000000000000000000000000000000',1);
INSERT INTO "ReceiptIndex" VALUES('/exp/differs.raw',X'00000000000000000000000000000000',2);
INSERT INTO "ReceiptIndex" VALUES('/exp/cold/migrating.raw',X'01A2C5C22250700EAFCDEDFFAB802FA0',1);
INSERT INTO "ReceiptIndex" VALUES('/exp/cold/on_tape.raw',X'01A2C5C22250700EAFCDEDFFAB802FA0',1);
INSERT INTO "ReceiptIndex" VALUES('/exp/policy/edited.raw',X'00000000000000000000000000000000',3);
INSERT INTO "ReceiptIndex" VALUES('/exp/policy/rotten.raw',X'00000000000000000000000000000000',3);
INSERT INTO "ReceiptIndex" VALUES('/exp/policy/lost.raw',X'00000000000000000000000000000000',4);
CREATE TABLE "Receipts" (
	"TransformationID" BLOB NOT NULL, 
	"Part" TEXT NOT NULL, 
	"Number" INTEGER NOT NULL, 
	"Body" BLOB NOT NULL, 
	PRIMARY KEY ("TransformationID", "Part", "Number")
);
INSERT INTO "Receipts" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Definition',1,X'785EA553CB6E1331145D21A11148502416B0294742946225933629AA7705B56B84DA553B1A399EEBC48A331ED99EB669346B7EA6E273F8017E0479260945CD8E9DAF7D7C7DCFC3C953E1E4545F53B1B35B1C0BA58E4787A3541C8C3F0F0AA946E9E19122352E86C3E148BCF9F56409A10239F0CB8C4168A78CBD015FC251709A3CF841C3B0EA087EB9445854048E1BA143AEACCBA7D6141E0D7B7C5250456521CAE0D1640C529492CCFFF528C84BA7ABA06D090E3028A2224EBF8408E0F872717676FA1D6C03B4ED99AB23BCBF7775557CFAD847C340B7D2D445649431E8725D601F19C35C97B99844968339D89AB197A204435DB60FA24FB755DF9A020C3722C829B812C653C3A074298CBEFB472E392539CB15150F95EA362756984E215BE64A68533B8A84E6E23627E7ACF3E0870C95A83DE5626CAF093CED8D363B9D7D8334DD4C1ABD5B44969590B34E1D69AB4527BD05BFC4F9C9B75364AD696D7D822C5AA41CB54F2B67E711B692336398115551AC8661E26C5DE5E30578AB2B83D1731D7C1C5997B9327A320DE0CB8621D8204C5CB6A3B8D6FD2594366DAE58CB30E6081C698CD05AE9CA0849B1F6A196B37CC51047D3688698F8CEB5A0E77467CB68D3C5F9D7688375338A6A0D1A7C485E091963E27B0F54DE7951B563C490EFA6BD412F453F79BB066E22FD37B85B2EEC26CFBAD0F95E4CC416C47EF2FA51CBF6976CC7AE2CCF2B6BB4D4E47BAD7D5BB0EF9397EBBE9B386D81BD4B9E77BEFB5E2BE463C8DEFDEF1F3FEF877F0077015FC9');
INSERT INTO "Receipts" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Summary',0,X'789C93605460D4E2E5E20C28CA4F4E2D2E4E4D116032E2E06271C9CF4B1560B4E2E462741462E16012B0B1E2E362730A7573730D1262916052B0B1E2E16209710C7085C83A8970B114E4E7E408F170B1318000A380908490931417474A66714162497286101F1707580624172A11EA24CBC551529498579C965A2424C8C50995636014F8CD28F19BD1498C8BA52031391B455BAE44AE9718C84548EA99049A98250E327A49429D8329050031B321F6');
INSERT INTO "Receipts" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','Processing',1,X'785EE3D8FBBC7DDD1A1321F6DCC4BCC4F4D422A9C78C5C028C8B8E1EFC145D6A34D3A4F47FDD39A1B9420A299689696996A6C6A606894649E68629C969A606C66669A9694929262626A6895230FD4A2C2EF979A906B79F804CB5D8F0144439AC06DBE1D5C1C825A09F5A51A09F9F93A26FA86FA05794588E226208121162929393E2BAB4ECC57DE12BCB663C10D612E36209710C70156094E2F9F80C641E84D412E66274C41014E362730A7573730D92E281D80A218D181D8DC0A638B1A4E4E7A50200421B5B91');
INSERT INTO "Receipts" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Definition',1,X'785EA593416FD3301CC54F4828020986C4012EE3498831AC34EDB66ECD6DA0ED8CD076EAA2C875FE69ADBA71643B6C5D95335F06F175F81C9CB8223B6B615A6FDC62E7C5FEBFF77B891E1BB24E1B2A7676874707A3848B433E383EE0C364324C8EE878447C32381E8D4E86F4EAE7A31578E9C8201D670C5C9A52E96BA42B18724692453A6819B81133F995908E5770CB9A90E29A4B9797DAE433AD0A8B963D7C53504D55C12B67D1660C825782D4FF9D51901546D64EEA0A29C05012157EFA15B8438A8F97E7E7675FC036421DDE99C6CB7B7B5757C587F73DB40C7423545378471983ACD60BEC236358C82AE753EFB2BF005B3BB682576068AA70217A7453F7E6543B305C732766484BAE2CB50CA5ACB892B7F7F2123312F3BCA4E2DFA8BACDA9E6AA8B485779C9A56A0C79470B7E939331DA58A4070C356F2CE57CA23D88243EDAEC74FCFA49B219D5C35B7A9B3517F32E1EA1EB6597BD463AC6C5E9E73364815A589F22F38C4A43E1EAD2E88597DDE59931CC896A9F56CB3035BAA9F3C91269089641C98574D68F2CABBC54723A7348572D83D38E2BFF18463101FF0AA554A1582C38F445428AC477681D75ADB820BFB6AE11F3FCCE2186334F834F6D87CDC905DDEACA73BABCF8E4316833279F56BFC56EF4A4EB868D3DB89D6775B8DFD77B3789FB71825EF49A0BDF241B6FCAFCB7B25B3E781B3D5F7FB0A1B945F62E7A715F16F86E11BE899E767C6C1C0C6F91EC472FD7676D660C3FDC76ED5D79F25A2B2924D93814E1A176EFD7EF6F3FBE1FFE014D2C5FD4');
INSERT INTO "Receipts" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Summary',0,X'789C9360546036E2E06271C9CF4B1560B1E2E16209710C701562E1601688B5E2E362730A7573730D126291605688B5E2E462741462E16011A87112E16229C8CFC911E2E16263000166016F095927592E8E92A2C4BCE2B4D42221412E4EB00C03230393C0152689198C4ED25C1C2999C5058925C91942FC5C1C1069264681D58C12EE4EE25C2C0589C9D928128F1925B2BDC4A16E824B30300B7C639408F21201390726CAC8C02C3099492208003CCA1E9D');
INSERT INTO "Receipts" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Processing',1,X'785EE358FFAB7DDD1A1321F6DCC4BCC4F4D422A9A78C5C028C8B8E1EFCE351E2D754C7596E2AF5688A908299A9B1A54162B249A291B971A2994192998169AAB9656A629291B9A5A58559AA144CBF128B4B7E5EAAC1891F20532D7E81298749603BBCBA18B904F5532B0AF4B3530B4AF48DF40DF48A12CB51850C4142424CF2F2525CFB5674CC173DB062C77C512D312E9610C700570146299E333F410643482D612E46470C41312E36A7503737D720291E88BD10D288D1D1086C8A134B4A7E5EAAD44E4C7F4EA5923FE351FD6404F613A3BC14EBA1152FE68B6A09C07DC306F5072FC41F30AE00DC076C58DD0E00402F98F3');
INSERT INTO "Receipts" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Processing',2,X'785EE338D0D2B16E8D89107B6E625E627A6A91D444462E01C645470F3159942536F4091E748FB3C81252303335B634484C36493432374E3433483233304D35B74C4D4C3232B7B4B4304B9582E9576271C9CF4B35D80136D5CB954B503FB5A2403F3BB5A044DF48DF40AF28B11C55C8082424C4242F2FC5B56F45C77CD1432B5ECC17356274346209710C70756249C9CF4B0500F5853419');
INSERT INTO "Receipts" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Processing',3,X'785EE3D8D2DAB16E8D89107B6E625E627A6A91D474462E01C645470F3159942536F4091E748FB3C81652303335B634484C36493432374E3433483233304D35B74C4D4C3232B7B4B4304B9582E9576271C9CF4B35D8D10232D5E23F9872580CB6C3CB964B503FB5A2403F3BB5A044DF48DF50AF28B15C88515E8AF5C08A1DF345B578B9181D0518A5D8E680551B313A1AB1843806B83AB1A4E4E7A506300200E08936EC');
INSERT INTO "Receipts" VALUES(X'00000000000000000000000000000000','Processing',1,X'785EE338DADAB16E8D891057416251726A4E5A4E7EB9540E9700E3A2A387988E16DBACEF88FBF4B37F1DA71492BC12975B7E695E8A424E7E71890144BB972597A07E6A45817E766A4189BE91BEA15E5162B910A3BC14EB81153BE68B6A7173313A4AB141D41A313A1AB1843806B83AB1A4E4E7A502007D812DC3');
INSERT INTO "Receipts" VALUES(X'00000000000000000000000000000000','Summary',0,X'789C536031E2E3E272CB2FCD4B51C8C92F2E11603212E4E285F093F38B8A4A0B4A04188D44B904614279693999C9259979E9028C569C5C8C4E422C128C0A9C20A62398296FC5C7C5E6E4E8EC1D1A20C422C1AC900500B7C415CC');
INSERT INTO "Receipts" VALUES(X'01A2C5C206E07422B81A325693367D3D','Definition',1,X'785EA5534D6ED43014DEC0261252295217B0294F20D0C80A4EDA069A255C0156A328F238CF136B3C71B01DA6D3287B36DC04710EAEC14D90E399D0AAD9B18BED4FEF7D7F891E5BC7D6787A9E65D9759A26C96596F194E245F25EACAEE8876B6474455769F5FCF7A31E987068205F1604983442E91DE43D187446A2853C1D0830C36BF90D215FF6E0F62D420E3B265D29B4296BAD2A0B0379F852618B4DC51A6761280870D67054FF37A342CB8D6C9DD40DE400040462E5D9F7D393F6A78100DE70D5559E73414036C7032CA020471106BF76683D3F0242364CC9DB7B22798D7C530AACEEEA0B976BCD54D0A59B5230A93A839EC696DD94688C3616F20B022DEB2C966CA5BD7B34BE9A6E82E909A577C838B3F74C5AC6374113D7ED3E18A6215FC24728BC914A6EA5B37E996C4AA1E4BA7641B2D38E29FF390E31A3DB3D08A97C8EE32ACFCE270739D051F521CD56318E7EB7751DDF94077690D540C0B1B50D2E3AB9C55BDDF8F8BF7CFE040476DA6CD02B4D067817BD60DC0763E3A91BFF1A707AD28E847CBDCE699CC4145E464F82521B8FEB6720AFA3A7C799531433B045747648A06CB5925CA28D7D7FF733D837D1B3FB23C7206780AFA293502E3F2BD46406B588CE8EE326D5E31FF110FBF6CF8FEFBF7E5EFE056016351E');
INSERT INTO "Receipts" VALUES(X'01A2C5C206E07422B81A325693367D3D','Summary',0,X'789C9360546034E2E06271C9CF4B1560B4E2E462741262E16012B07112E36229484CCE16E2E3E2608000460147094727112E9682FC9C1C211E2E36A8A8B884B8931417474951625E715A6A118A8E28892827492E8E94CCE282C492E40C215E2E7698949684969708C83E7EB87A2681458C128100EAC113E0');
INSERT INTO "Receipts" VALUES(X'01A2C5C206E07422B81A325693367D3D','Processing',1,X'785EE3D831AD63DD1A1321F6DCC4BCC4F4D422A9AD8C5C028C8B8E1EE29A5BCEBED3522D382DE576AA9082999999A59191A1A1899959B29141AAB1A1795A92A98185656AA241924192518A144CBF128B4B7E5EAAC1DCA920532D8E83298785603BBCA2B904F4532B0AF4F37352F40DF50DF48A12CB51440C4122424C7272525C9796BDB82F7C65D98C07C25AC25C8C4E028C523C33C0864048234647234627239610C70057279694FCBC540086E14321');
INSERT INTO "Receipts" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2','Definition',1,X'785EA5524D8A1341145E89D028E8082E74337E20CA50B69D4C2668EFC42BE82A84A6A6EA5552A4D2D554559CCC84DE7B09F102E2593C92BCEE749C61B27397AEF7E5BDEF2F7B78256DB2F5E2E4544A6926E7C67CD47A6A0AD21772A2466A2A69ACC6E3E9E4E2C59F073B489328A09CCD05A40DC6F92B943B044AC15244396E0564504BFB8D50CE7648D70DA104DFA88C0FD5D23B1DD18AFB134D0DD55AD629A29D0B28592B72FFB7435354C136C9FA1A2520608834B3DF416A5D35818CDDF69301EA79DA0A50ADBCB6F5022536C9BCFB0001DA2AB7D12C6B2E60EBE10367980B34322D51C23B9DA76D82404CC136774EECAD703626B402C6D6D2D99B3B36A925A9556548DF76A87F5C78E97A677C5D1969DD26100B59CB6D4521F810519E338F4DA44A5E7AF6BFC82F0E2F7D6CA3A2100311CEEC9A993452AD7A57946FAE7B7D2650B7DE04BF4639C32716B9226A78DC0A38BBB62932015B57C6D9C532F5C6259FA4E39FDDE2D065B883B18EDBD19D67C6DC079428B80A039FC649451087AEF0F245E0B70E28D004AF2846D2D525B34420E531E743316DD4AADA6BC47409812417B19792EC9A6E7CCD6BBE7EF9CC077C5811FB356AF13E7B29151724E6878EFE6BE2C993A693C0353F2DF2515EE075F674F8C321AD23B0B3ECF9003BECEDBA7F1CBB0FB46ABCB3CA52CCBB708E604FB3477D8963CE453A8278953DEE038D79E7E811C89BECD940EE56B9EE03DFFEFCF1FDF7AFC95FE0C0610B');
INSERT INTO "Receipts" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2','Summary',0,X'785E936004000033001A');
INSERT INTO "Receipts" VALUES(X'01A2C5C2125974538B08EA5DAECB865F','Definition',1,X'785EA553C18ED330143CC121020916690F70292321506542BA6D51373784B873584E5515B9CE7363D58D23DBDDB65BE5CE872071417C105F839C346557ED8D9BED377E9E37338E1E6BE53CE517BDB9B81E2603C9254D862331A2F1787E3D9F73C9C7E32B9A88FCE5CF477B70E9C9229DCE18B8B2529B0DD23D2C79ABC821BDAA19B81585BA25A4D33DFCAE22A4D870E533696C56189D3BD4ECB492534565CE4BEF50CF18042F05E9FFEB91931356555E991229C02089F2C07E0F9EE7596549AA6D5BE9A026546B062A85C955B9408AB597EF2760A0ADD0EB3C8C35635065B7411F33868AFB0229444162E9D62B170B770B06E7ADAA1E3C741024688E9A41AA926B75F740ACA6492629BFAF537BB8305CB7FA9832935CE9B5A530CE8A6F33B2D658877418D8AC1D657C6E820B493C3E9EB4E60D928475448273BBC0A4E262D96A234CB56BA794969AF6D29A15D2296E3E7DFD12A65D125501513368B552DE050EAACCA4568BC2B70A7AE3B90ECBA6B76DCCDC432A1D62D23008A4433090220999E828559A0B0A7BE7D762991D48E3630106CF17AEE5E6D58AEE4C19D2F5EDE6331836C62E290830A8F13A7ADACEE3E2A6DBC5B3AAA110F2DA4BE2419CA0173D69E3E0E260C619443FBA3C489C55462BA1C8C58D5C67B06FA2E75C84A0B9F868DF19D887E855073B7E897FC13F73A11F5D9E5C68FED019ECDBE84587BD979653E0BB3F3FBEFFFE35FA0BA95E5365');
INSERT INTO "Receipts" VALUES(X'01A2C5C2125974538B08EA5DAECB865F','Summary',0,X'785E936004000033001A');
INSERT INTO "Receipts" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Definition',1,X'785EA5534D6FD330183EC121020986B4035CC6234D8C61A5E90A6BC96DA0ED8CD076DAA2C8755EB756DD38B21DBAAECA9D1F035CF927FC1EE4642D9BD61BB7BCF663FBF94AF458EAA52A273B7BA3613F19161F079C1F0D457F343C1E8FC623393C3A1E247220C7E2E59F472B70E9C922BDCC18B8B2529B05D2152C79ABC8213D6A18B81553F58D905EAEE0971521C5822B9F4B63F3A9D18543C31EEE14545159F0D23B341983E0A520FD7F7714E484559557A6440A3048A222B05F817BA4F874717676FA156C0334ED9EAD03BC77707555BC7BDB43C340D742D745509431A8723DE01019C35C95399F0495FD39D85AB113BC04435DB60FA247D755AFA4051816DC8B2952C9B5A38641AA926B7573CF2E312531CB2515779DEA162786EBCE2153E6922B5D5B0A82E6FC3A276B8D7548070C15AF1DE57C6C420E49FC61B3D2C5D74F920DD390DD32A8ACB89875EE08532D3BEB0DD24B9C9F7C3945D686D6CE27C84244D252FBB4B4661E60B776660C33A22A98D5304CACA9AB7CBC44DAFACAA0D55C791728AB32975A4DA61EE9AA61F0C6731D3E5B2AB64D7F05A974DB2BD62A0C3D428A245468ED74A5B9A0303B5F8B597EAB10C7D310069FB82E35AFE67463CA10D3C5F9E71083B1330A6EF51BBC8E9E76E25DDCDEB6F3AC6A09847AEF25713F4E7018ED72119AE4E2FB65DE827D13BD5863EF84B605B8173DE92AE9E2D0972D88FDE8F9FDAB24155B60BDE8D51AB661F7EF87DA72E030DABD2D4F5E19AD842217B74578883DF8FDF3FBAF1FEFFF0283935E35');
INSERT INTO "Receipts" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Summary',0,X'785E936004000033001A');
INSERT INTO "Receipts" VALUES(X'00000000000000000000000000000000','Processing',2,X'785EE338BCA763DD1A1321AE82C4A2E4D49CB49CFC72A90C2E01C645470FC93997EC6B7BF9B9E873EAB1CB5248F24A826EF9A579290AC9F979693999C9259979E9061053BCF4B804F4532B0AF45332D3D2528B8AF58A12CB851839A51819B5B8B9189DA4D80E812D336274746249C9CF4B050064B22E64');
INSERT INTO "Receipts" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Definition',1,X'785EA593C18ED33010864F0829020916690F702923215065A5E9765BD41C41ACB87001F65455D1D4193756DD38B25DDA6E953BCF82104FC10BF0466892B6EC6A7BE316DBBF3D33DFFF277A186C16B0A2B30E8EFA9783C18066729448351ECEC6E3911A2434C40BC2B7E3FEF31F0F76802A908374321580DA2963D790EEC051709A3CA417B50074B2D0DF08D2C90EC2B62248618D3A64CABAACB026F7508BFB27395554E658060FF55480C45292F9BF3772F2D2E92A685B420A204011E5DCFD0E30400AEFAEAFAE3E7C0671145A3EAB05D0469A55CE134C05E8F2B0802E4C052C7599E19CA7EA2F411C26F4124B10B02A9B02D0A34DD593D6E420608D4116902A349E6A014A9768F4CD1D3EB220B9C814E5B7D1B49B738BA64562CB4CA1362B473CC112371939679D877420A0C295A70C6796C127F1F0B8D3FAD54F9263AB6CD6166A56C8458B43DA6ADBB2B6904EE0E3974F30651794A3A6987276C9077B6253010BA28AF9D4028C5EEAE0B9275D66CAE879115A8CC10634FCD9D4728D9F3B50DA70529A8E7808CE06A490702C0E342B839278EDC34A2EB2FD10302A1838CE7DEB4CD04BBAB1255B71FDF53D93B66E410CA45FC3CBE8713B9F8F9BD7CE9E544D0B1CD94E12F7E304BAD1394A4E878FEF06F484F675F4ECA0BDE5CB0961373ADFBB9455D668A9C9C70DF113DA4EF4A88DA48F393F2714BDE8C5A1ECB1C57F7FCA890BAFA2A7870BC750DD97BDF9F3FBFBAF9F977F018A1551C2');
INSERT INTO "Receipts" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Summary',0,X'789C9360546032E2E06271C9CF4B1560B2E2E662F608F61562E16012F0B0E2E362730A7573730D1262916054507692E26229484CCE1612E2E2628000460646817E1689ADCC4ED25C1C25458979C569A94542FC5C1C50792681D38C12F54E525C1C2999C5058925C919427C30494646817A090727112E9682FC9C1C211E2E36A8164309492F31883B904DFAC2285105002F321A3B');
INSERT INTO "Receipts" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Processing',1,X'785EE3587EBC63DD1A1321F6DCC4BCC4F4D422A9E38C5C028C8B8E1E52BA50E4D9377785434A8A45A79042A299A189B1B1716A52B29941729AA56992A5A5599AB141AA69A2516AA2B9A5A1144CBF128B4B7E5EAAC185A320532DFA8F8128873EB01D5EB95CE2FAA91505FAC9F93929FAB999E94589259979E97A4589E55CA20889FCBCF892C4825490B01093AAB214D79F2D3F56C91FD938E1ABB4962817B347B0AF00A3144F27D8480869C4E614EAE6E61A64049274622F482C2AC94CCC0100C1194EBF');
INSERT INTO "Receipts" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Processing',2,X'785EE3387FB263DD1A1321F6DCC4BCC4F4D422A9198C5C028C8B8E1E52D12EB830F5D29DE647AB5C7F0A29249A199A181B1BA726259B1924A7599A26595A9AA5191BA49A261AA5269A5B1A4AC1F42BB1B8E4E7A51AAC3E0132D5E2359872D80EB6C3CB8E4B543FB5A2403F393F27453F3F2FBE24B12055AF28B15C8851598AF5C8C6095FA5B504B8D89C42DDDC5C83A4D8209A8C983D827D9D5852F2F35201A27E3E9C');
INSERT INTO "Receipts" VALUES(X'01A2C5C22DE673B29761DAC4F856AD2A','Definition',1,X'785EA553C18ED330143C712002091689035CCA4808B432212DBB6D3747F805385555E4759E1BAB6E6CD92E6DB7CA1D895F41FC103FC06720274DA1DADEB8C57EE3F7E6CD4C9287D2995511B8A58BC1783212A3E9D554F0C9CD584EC67228A6D724B3E12D1FC96C4C2FBE3FD883CB400EF96CCEC09593DA6C90EFE12838451EF9A861E04E54EA2B219FED1176969063C35528A471456574E9D1B0FB95922CD525AF8347336710BC16A4FFAF47495E3865833235728041129591FD1EBC2C0BEB48AA6D57E9A126561B06AA852955BD408E7590EFA660A0ADD0EB32AE356750757FC025E60C96870A3984D1651AB6010C3E38654F661CB4D0CA07340C52D55CABBB139D44456259482AFF95A8BB5C18AE3B694C5D48AEF4DA51DC64C5B70539679C47FE2112597B2AF8AD890664E9F5F1A6F36D9865AC27124DDB4526968B65278B3076D7696E90CFF011F3E885562B157C1CA6EA426AB5A842A7523081EBF8D93671AD617B48A56314DA51915D341F39B2E87B3FDB6A2E289E7D588B65716087710586C017BE5339A815DD993A26E8CBE74F60D818B7A4B8E9B0C1FBE42517D15B9F1EE3F53744174F6C4B28267490A5C334C3EBE469FFE0A8F319D89BE4D929AC55FE0CF055F2B853CEA7ED3A672097C9F3BED79163FB0B9CC71E6C2DACD14A28F2696BD119EC2079D465D9A7314EF7116F7FFFFAF6F3C7D51FF4944ACB');
INSERT INTO "Receipts" VALUES(X'01A2C5C22DE673B29761DAC4F856AD2A','Summary',0,X'785E936004000033001A');
INSERT INTO "Receipts" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','Definition',1,X'785EA593CF6ED43010C64F7088408222F500976524045A5969B24BFF28B7D203AA4080103DADA268EA8C37D67AEDC876D86E57B9F3249C108FC503F004C84977DB55F7C62D1E7FB1BFF97EE3E8616D94E4CBBD01969C30112787C7588EE8E812131AA723918AB23C3E39A2F1F39F0F5680C293856C9233406985320BC85660C95B490EB251CB002DAFE477826CB202BFAC093258A0F48530B6A88C2A1DB4ECFE4E4935E912B577D0E60C386A4EEAFFCE28C9712B6B2F8D860C8081202A83FB15A0870C3E7F3D7F7FFEE9F423B08DD484DD96015D71D594A1879C81D4EB050C21673097BAC069E82B9D035BF7E8386A60D0E8EE0A3800060BF4BC824CA072D4321052A392D75BC9F08AF8AC1054DE0DA52F4E0DAA3E8C394AED516AC8BC6D8881D18540A91A4BA197395E1564ADB10EB231831A1B47055E9A8020890F37959E5C9A241BCB01DB12DAA0E0B33E186EEA659FBA816C721B51DE31EB6AEF4ECF3E5C7C813C6052722EBD0B2EA42E8492D3CAF7017AE35185CFEE74DBB15C81902A4C49E721D80E730119246124D639D60A3985B5F30D9F1537B6E1A80A51E3D4F54CBC9CD3B5D101C2C5B7B390B5B1330A11A42D0CA37DE401BB8BB7276FEF49DD7909733B48E2344E60103DEAC7C2C581E00EC5EBE8D9FAB43B6076085F454FB78582CA1DB297D1E33E6F1777BDEE900CA3FD1BC045F73A25B9B883B5437B10BD58DFBA69F6F631DDFFE1CDDF3F3F7EFF7AFB0FC1975134');
INSERT INTO "Receipts" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','Summary',0,X'789C9360546034E2E06271C9CF4B1560B4E2E762737274F60E0D1062E56011E8637492E2E228294ACC2B4E4B2D12E2E3E2608000468144894427512E9682FC9C1C215E2E7698B0B28432484B4A667141624972068A9624892427312E9682C4E46C14F11A891A2F49B8BDFC70191681274C12910023901892');
INSERT INTO "Receipts" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','Processing',1,X'785EE358F7AA63DD1A1321F6DCC4BCC4F4D422A9C94C5C028C8B8E1E32F128F59F3BE97895E9651D232185C494E4D44483340B53F3C414A354B3A44483546343A334C3B49414730BB3546329987E251697FCBC5483132F40A65AAC7A09A21CBAC17678ED60E412D34FAD28D02FC8CFC94CAED44F4DC92C494DD12B4A2C4715CFCC2B494C2E018B8B20ABCFC92F8688A29852945F52929A07522DC4A2A2A2A42225B269F38F47B2B7363F782B7B63C38AB3523D5B6EFC91D552E162737274F60E0D1060949268063B08933482AA31E2F00FF274F7F473F4716249C9CF4B05005ACB6FEC');
INSERT INTO "Receipts" VALUES(X'00000000000000000000000000000000','Processing',3,X'785EE398F8B763DD1A1321AE82C4A2E4D49CB49CFC72A9798C5C028C8B8E1EB29B58D2B33456619B40EB9B6552480A9478DDF24BF3521492F38B8A4A0B4A0C204678657089E9A75614E817E4E7642657EAA7A66496A4A6E8152596A38A17E59794A4E681C485985454A4B8366DFEF148B667CB8D3FB25A625C6C4E8ECEDEA101523CBD60674148230EFF204F774F3F471F279694FCBC5400CAC644F9');
INSERT INTO "Receipts" VALUES(X'00000000000000000000000000000000','Processing',4,X'785EE378F2AF63DD1A1321AE82C4A2E4D49CB49CFC72A9522E01C645470FD9A7144CD870F4B3B4C7813B93A490E495B8DCF24BF3521472F28B4B0C20DABD9CB844F4532B0AF40BF27332932BF541527A4589E5428C4A52AC3736AC382BA525C0C5E6E4E8EC1D1A20C5F6186CA511877F90A7BBA79FA38F134B4A7E5E2A002802348B');
INSERT INTO "Receipts" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7','Definition',1,X'785EA553CF6ADB301C3EF562186C1DF4B05DBA0FCA4610AED33459E2DB08833DC0760AC128F24F8988621949699A063FC02E7B87DDC78E7BBE213BF11A92DB7CB2A44F3FBE7F8A2EE841097F799DDCCD86FDFC9E448F0F07F2E3A0DB4B668361D2CF87B3D1B0CF476FFE5CECC0A5278B743265E0CA4A6D364877B0E4AD2287F4AE62E0562CD403219DECE0B72521C5862B9F4963B385D1B943C54E4F722AA9C879E11DAA2983E08520FD7F337272C2AAD22B5320051824511ED8EFC03DD209C69FC65F3E63CA5AA4098715033D0ABDCE838429832A0E0B740278AF4970CFB599AF090CEBA29E8B5B306CB8170BA4926B4715835405D7EAE9C80EB120B1CC24E5CF9D6836E786EBC6015364922BBDB61408AFF86346D61AEB90F6184ABE7694F199093E2771BFDD69E2E92649CB3364B345151062D9A817A6DC36DAA4A57AFC7E1246499CD4DF0D1872B329326F90A2FF7C5B5AB33A726F495486711583562BE55D20AC8A4C6A355FF8C6516F3CD7E1B72662EB6C77904A87D6D47483C2D013A44842450E3E979A0B0A6BE7D76299ED1562B00083E773D708F16A454FA60865FBF6751C62307649C1AD6E854E74B5B7322B8D5642918B6B5B2E5F963597D0E3EB24EEC6096EA2574D4D5CDC267C1EC64568968BDB34CFC0DE47AF8F6175BE6780EFA2174D3E2EAE059F81DC466F0FB3DAF7F4EFD59CB9D089AE4E2ED40FF014FBE1C7CFEFBF7FDDFF057DCB5336');
INSERT INTO "Receipts" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7','Summary',0,X'785E936004000033001A');
CREATE TABLE "Replicas" (
	"LFN" TEXT NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"State" TEXT NOT NULL, 
	"Registered" DATETIME NOT NULL, 
	"Modified" DATETIME NOT NULL, 
	"Stamp" TEXT NOT NULL, 
	"Verified" BOOLEAN NOT NULL, "Place" TEXT, "Found" BOOLEAN, 
	PRIMARY KEY ("LFN", "StorageElement")
);
INSERT INTO "Replicas" VALUES('/exp/old/1/0.raw','TAPE','Good','2026-12-30 07:02:32.049141','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614151979327032',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/old/1/0.raw','A','Good','2026-12-30 07:02:32.049141','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614151979327032',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/old/1/1.raw','TAPE','Good','2026-12-30 07:02:32.049141','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614151980172047',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/old/1/1.raw','A','Good','2026-12-30 07:02:32.049141','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614151980172047',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/kept/2/0.raw','TAPE','Good','2026-12-30 07:02:34.444314','2001-09-09 01:46:40.000000','31:1000000000000000000:1798614154404123349',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/kept/2/0.raw','A','Good','2026-12-30 07:02:34.444314','2001-09-09 01:46:40.000000','31:1000000000000000000:1798614154404123349',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/kept/2/1.raw','TAPE','Good','2026-12-30 07:02:34.444314','2001-09-09 01:46:40.000000','31:1000000000000000000:1798614154404764051',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/kept/2/2.raw','TAPE','Good','2026-12-30 07:02:34.444314','2001-09-09 01:46:40.000000','31:1000000000000000000:1798614154405384886',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/kept/2/2.raw','A','Good','2026-12-30 07:02:34.444314','2001-09-09 01:46:40.000000','31:1000000000000000000:1798614154405384886',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/kept/2/1.raw','A','Good','2026-12-30 07:02:35.932325','2001-09-09 01:46:40.000000','31:1000000000000000000:1798614155915450171',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/old/1/0.raw','B','Good','2026-12-30 07:02:38.104332','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614158089127189',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/old/1/1.raw','B','Good','2026-12-30 07:02:38.104332','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614158089659909',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/new/3/0.raw','BUFFER','Good','2026-12-30 07:02:41.122463','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614149978690057',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/new/3/1.raw','BUFFER','Good','2026-12-30 07:02:41.122463','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614149978785326',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/new/3/2.raw','BUFFER','Good','2026-12-30 07:02:41.122463','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614149978890894',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/new/3/3.raw','BUFFER','Good','2026-12-30 07:02:41.122463','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614149978983458',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/new/calibration.raw','BUFFER','Good','2026-12-30 07:02:41.122463','2001-09-09 01:46:40.000000','38:1000000000000000000:1798614149979068898',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/differs.raw','A','Good','2026-12-30 07:02:42.185332','2001-09-09 01:46:40.000000','9:1000000000000000000:1798614161335117411',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/differs.raw','B','Conflicting','2026-12-30 07:02:42.982741','2001-09-09 01:46:40.000000','30:1000000000000000000:1798614161335249990',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/cold/migrating.raw','BUFFER','Good','2026-12-30 07:02:44.078450','2001-09-09 01:46:40.000000','37:1000000000000000000:1798614163175081676',1,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/cold/migrating.raw','HSM','Good','2026-12-30 07:02:44.361311','2001-09-09 01:46:40.000000','37:1000000000000000000:1798614164335184847',1,'disk',0);
INSERT INTO "Replicas" VALUES('/exp/cold/on_tape.raw','HSM','Good','2026-12-30 07:02:44.361311','2001-09-09 01:46:40.000000','35:1000000000000000000:1798614164336048888',1,'tape',0);
INSERT INTO "Replicas" VALUES('/exp/policy/edited.raw','ORIGINAL','Good','2026-12-30 07:02:48.517331','2001-09-09 01:46:40.000000','36:1000000000000000000:1798614167354323347',1,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/policy/intact.raw','ORIGINAL','Good','2026-12-30 07:02:48.517331','2001-09-09 01:46:40.000000','36:1000000000000000000:1798614167354031539',1,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/policy/intact.raw','BACKUP','Good','2026-12-30 07:02:48.835872','2001-09-09 01:46:40.000000','36:1000000000000000000:1798614168811845644',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/policy/lost.raw','ORIGINAL','Good','2026-12-30 07:02:48.517331','2001-09-09 01:46:40.000000','34:1000000000000000000:1798614167354144972',1,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/policy/rotten.raw','ORIGINAL','Good','2026-12-30 07:02:48.517331','2001-09-09 01:46:40.000000','36:1000000000000000000:1798614167354235783',1,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/policy/edited.raw','BACKUP','Corrupt','2026-12-30 07:02:48.835872','2004-11-09 11:33:20.000000','36:1100000000000000000:1798614170249443967',0,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/policy/rotten.raw','BACKUP','Corrupt','2026-12-30 07:02:48.835872','2001-09-09 01:46:40.000000','36:1000000000000000000:1798614170246431496',0,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/policy/lost.raw','BACKUP','Lost','2026-12-30 07:02:48.835872','2001-09-09 01:46:40.000000','34:1000000000000000000:1798614168812258218',1,NULL,0);
INSERT INTO "Replicas" VALUES('/exp/dumped.raw','CACHE','Good','2026-12-30 07:02:53.670180','2001-09-09 01:46:40.000000','29:1000000000000000000:1798614172791399569',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/policy/intact.raw','CACHE','Good','2026-12-30 07:02:53.670180','2001-09-09 01:46:40.000000','36:1000000000000000000:1798614172791235010',0,NULL,1);
INSERT INTO "Replicas" VALUES('/exp/dumped.raw','ORIGINAL','Good','2026-12-30 07:02:54.806185','2026-12-30 07:02:54.806185','',0,NULL,1);
CREATE TABLE "Requests" (
	"ParcelID" BLOB NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Body" TEXT NOT NULL, 
	"Files" INTEGER NOT NULL, 
	"Size" BIGINT NOT NULL, 
	"Queue" TEXT NOT NULL, 
	"Failures" TEXT NOT NULL, 
	"Finished" BOOLEAN NOT NULL, 
	"Cancelled" BOOLEAN NOT NULL, 
	"NotBefore" DATETIME NOT NULL, 
	"DeadLeases" TEXT NOT NULL, 
	"Lease" BLOB, 
	"LeaseEnds" DATETIME, 
	"Ended" DATETIME, "Notice" TEXT, "DraftID" BLOB, 
	PRIMARY KEY ("ParcelID")
);
INSERT INTO "Requests" VALUES(X'01A2C5C21743761EBBF9314D1284F654',X'01A2C5C216B6738B9A84B61E6D2EC32A','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"TAPE,A","Files":[{"LFN":"/exp/new/3/0.raw","Size":30},{"LFN":"/exp/new/3/1.raw","Size":30}],"SourceSE":"BUFFER"},{"Type":"RemoveReplica","TargetSE":"BUFFER","Arguments":"{\"relies_on\": [\"A\", \"TAPE\"]}","Files":[{"LFN":"/exp/new/3/0.raw","Size":30},{"LFN":"/exp/new/3/1.raw","Size":30}]}]}',2,60,'','{}',0,0,'1970-01-01 00:00:00.000000','[]',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "Requests" VALUES(X'01A2C5C21743761EBBF9314D1284F655',X'01A2C5C216B6738B9A84B61E6D2EC32A','{"Operations":[{"Type":"ReplicateAndRegister","TargetSE":"TAPE,A","Files":[{"LFN":"/exp/new/3/2.raw","Size":30},{"LFN":"/exp/new/3/3.raw","Size":30}],"SourceSE":"BUFFER"},{"Type":"RemoveReplica","TargetSE":"BUFFER","Arguments":"{\"relies_on\": [\"A\", \"TAPE\"]}","Files":[{"LFN":"/exp/new/3/2.raw","Size":30},{"LFN":"/exp/new/3/3.raw","Size":30}]}]}',2,60,'','{}',0,0,'1970-01-01 00:00:00.000000','[]',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE "Reviews" (
	"ReviewID" INTEGER NOT NULL, 
	"LFN" TEXT NOT NULL, 
	"Loss" BOOLEAN NOT NULL, 
	PRIMARY KEY ("ReviewID")
);
CREATE TABLE "Rounds" (
	"TransformationID" BLOB NOT NULL, 
	"RoundKey" TEXT NOT NULL, 
	"Bookmark" TEXT NOT NULL, 
	"Finished" BOOLEAN NOT NULL, 
	"Since" DATETIME, 
	"Until" DATETIME, 
	PRIMARY KEY ("TransformationID", "RoundKey")
);
INSERT INTO "Rounds" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','repair','{}',1,NULL,NULL);
CREATE TABLE "Samples" (
	"TransformationID" BLOB NOT NULL, 
	"At" DATETIME NOT NULL, 
	"FilesFed" BIGINT NOT NULL, 
	"BytesFed" BIGINT NOT NULL, 
	"FilesProcessed" BIGINT NOT NULL, 
	"BytesProcessed" BIGINT NOT NULL, 
	PRIMARY KEY ("TransformationID", "At")
);
INSERT INTO "Samples" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:34.264891',3,93,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:34.575038',3,93,3,93);
INSERT INTO "Samples" VALUES(X'01A2C5C206E07422B81A325693367D3D','2026-12-30 07:02:37.931755',2,60,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C206E07422B81A325693367D3D','2026-12-30 07:02:38.169204',2,60,2,60);
INSERT INTO "Samples" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2','2026-12-30 07:02:39.063270',2,60,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C2125974538B08EA5DAECB865F','2026-12-30 07:02:40.003911',1,31,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','2026-12-30 07:02:41.150844',5,158,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','2026-12-30 07:02:44.096507',2,72,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','2026-12-30 07:02:44.715145',2,72,1,35);
INSERT INTO "Samples" VALUES(X'01A2C5C22DE673B29761DAC4F856AD2A','2026-12-30 07:02:47.075163',1,35,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','2026-12-30 07:02:48.543986',4,142,0,0);
INSERT INTO "Samples" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','2026-12-30 07:02:48.917098',4,142,4,142);
INSERT INTO "Samples" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7','2026-12-30 07:02:55.952932',2,65,0,0);
CREATE TABLE "Scrubs" (
	"StorageElement" TEXT NOT NULL, 
	"Started" DATETIME NOT NULL, 
	"Bookmark" TEXT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	"Finished" DATETIME, 
	"Unreadable" TEXT NOT NULL, 
	PRIMARY KEY ("StorageElement")
);
INSERT INTO "Scrubs" VALUES('BACKUP','2026-12-30 07:02:50.143341','/exp/policy/edited.raw',36,NULL,'[]');
CREATE TABLE "SpaceSamples" (
	"StorageElement" TEXT NOT NULL, 
	"At" DATETIME NOT NULL, 
	"Files" BIGINT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	"Free" BIGINT, 
	"Total" BIGINT, 
	PRIMARY KEY ("StorageElement", "At")
);
CREATE TABLE "StagingFiles" (
	"TransformationID" BLOB NOT NULL, 
	"Request" TEXT NOT NULL, 
	"LFN" TEXT NOT NULL, 
	PRIMARY KEY ("TransformationID", "Request", "LFN")
);
INSERT INTO "StagingFiles" VALUES(X'01A2C5C206E07422B81A325693367D3D','held','/exp/old/1/0.raw');
INSERT INTO "StagingFiles" VALUES(X'01A2C5C206E07422B81A325693367D3D','held','/exp/old/1/1.raw');
CREATE TABLE "StagingRequests" (
	"TransformationID" BLOB NOT NULL, 
	"Request" TEXT NOT NULL, 
	"Files" BIGINT NOT NULL, 
	"Created" DATETIME NOT NULL, 
	"Expires" DATETIME, 
	"Released" DATETIME, 
	PRIMARY KEY ("TransformationID", "Request")
);
INSERT INTO "StagingRequests" VALUES(X'01A2C5C206E07422B81A325693367D3D','held',2,'2026-12-30 07:02:37.046515',NULL,NULL);
CREATE TABLE "StepAlarms" (
	"TransformationID" BLOB NOT NULL, 
	"Step" TEXT NOT NULL, 
	"Number" INTEGER NOT NULL, 
	"Reason" TEXT NOT NULL, 
	"FirstSeen" DATETIME NOT NULL, 
	PRIMARY KEY ("TransformationID", "Step", "Number")
);
CREATE TABLE "StorageElements" (
	"StorageElement" TEXT NOT NULL, 
	"Witnesses" TEXT NOT NULL, 
	"Outage" TEXT NOT NULL, 
	"ElementID" TEXT, 
	"Prefix" TEXT, 
	"Since" DATETIME, 
	PRIMARY KEY ("StorageElement"), 
	CONSTRAINT "StorageElementsByID" UNIQUE ("ElementID")
);
INSERT INTO "StorageElements" VALUES('BUFFER','[]','','01a2c5c1f1ca71e78f0b7905f693d0af','/',NULL);
INSERT INTO "StorageElements" VALUES('TAPE','[]','','01a2c5c1f2ee7190a0308f7c40ec1213','/',NULL);
INSERT INTO "StorageElements" VALUES('A','[]','','01a2c5c1f31e76a8ba1445ab47170232','/',NULL);
INSERT INTO "StorageElements" VALUES('B','[]','','01a2c5c20afb70f893e76d3ec782706d','/',NULL);
INSERT INTO "StorageElements" VALUES('HSM','[]','','01a2c5c2235e72e4aea33e9896bda136','/',NULL);
INSERT INTO "StorageElements" VALUES('ORIGINAL','[]','','01a2c5c233b5762f8ab93261ca4d2ebb','/',NULL);
INSERT INTO "StorageElements" VALUES('BACKUP','[]','','01a2c5c234d6711b8f1ba9f1c64fa4e9','/',NULL);
INSERT INTO "StorageElements" VALUES('CACHE','[]','','01a2c5c247c474d487f9bda92e6123e3','/',NULL);
CREATE TABLE "StorageUsage" (
	"StorageElement" TEXT NOT NULL, 
	"Count" BIGINT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	PRIMARY KEY ("StorageElement")
);
INSERT INTO "StorageUsage" VALUES('TAPE',5,153);
INSERT INTO "StorageUsage" VALUES('A',6,162);
INSERT INTO "StorageUsage" VALUES('B',3,69);
INSERT INTO "StorageUsage" VALUES('BUFFER',6,195);
INSERT INTO "StorageUsage" VALUES('HSM',2,72);
INSERT INTO "StorageUsage" VALUES('ORIGINAL',5,171);
INSERT INTO "StorageUsage" VALUES('BACKUP',3,108);
INSERT INTO "StorageUsage" VALUES('CACHE',2,65);
CREATE TABLE "StorageUsageJournal" (
	"JournalID" INTEGER NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	"Count" BIGINT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	PRIMARY KEY ("JournalID")
);
CREATE TABLE "TapeSystems" (
	"StorageElement" TEXT NOT NULL, 
	"Polled" DATETIME NOT NULL, 
	"Bookmark" TEXT NOT NULL, 
	"Outage" TEXT NOT NULL, 
	"Since" DATETIME, 
	PRIMARY KEY ("StorageElement")
);
INSERT INTO "TapeSystems" VALUES('HSM','2026-12-30 07:02:55.977029','','',NULL);
CREATE TABLE "TemporaryCopies" (
	"LFN" TEXT NOT NULL, 
	"StorageElement" TEXT NOT NULL, 
	PRIMARY KEY ("LFN", "StorageElement")
);
INSERT INTO "TemporaryCopies" VALUES('/exp/old/1/0.raw','B');
INSERT INTO "TemporaryCopies" VALUES('/exp/old/1/1.raw','B');
CREATE TABLE "TransformationCounters" (
	"TransformationID" BLOB NOT NULL, 
	"Entity" TEXT NOT NULL, 
	"Status" TEXT NOT NULL, 
	"Cause" TEXT NOT NULL, 
	"StorageElements" TEXT NOT NULL, 
	"Count" BIGINT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	PRIMARY KEY ("TransformationID", "Entity", "Status", "Cause", "StorageElements")
);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Parcel','Done','','',4,0);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','Input','Processed','','',6,186);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C206E07422B81A325693367D3D','Parcel','Done','','',1,0);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C206E07422B81A325693367D3D','Input','Processed','','',2,60);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2','Input','Unassigned','@NOT_MARKED_YET-c4b67639df0df6f7','',2,60);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C2125974538B08EA5DAECB865F','Input','Problematic','@OTHER_CHECKSUM-1349cde127705c16','',1,31);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Input','Problematic','@NO_MATCH-3832216ebf91e2a7','',1,38);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Input','Assigned','','',4,120);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','Parcel','Assigned','','',2,0);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Parcel','Done','','',2,0);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Input','Unassigned','@MIGRATING-4c0ad6f728ab2020','',1,37);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','Input','Processed','','',1,35);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C22DE673B29761DAC4F856AD2A','Input','Unassigned','@RECALLING-4c0ad6f728ab2020','B',1,35);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','Parcel','Done','','',1,0);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','Input','Processed','','',4,142);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','Input','Unassigned','@LAST_COPY_FIRST-1349cde127705c16','',3,106);
INSERT INTO "TransformationCounters" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7','Input','Unassigned','@BELOW_MARK-4abbc130b35b28af','',2,65);
CREATE TABLE "TransformationCountersJournal" (
	"JournalID" INTEGER NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Entity" TEXT NOT NULL, 
	"Status" TEXT NOT NULL, 
	"Cause" TEXT NOT NULL, 
	"StorageElements" TEXT NOT NULL, 
	"Count" BIGINT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	PRIMARY KEY ("JournalID")
);
CREATE TABLE "TransformationLog" (
	"LogID" INTEGER NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"At" DATETIME NOT NULL, 
	"Author" TEXT NOT NULL, 
	"Message" TEXT NOT NULL, 
	PRIMARY KEY ("LogID")
);
INSERT INTO "TransformationLog" VALUES(1,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:31.599001','parcelflow','created with definition d9aff95350a2');
INSERT INTO "TransformationLog" VALUES(2,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:31.602411','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(3,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:31.667850','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(4,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:32.152927','parcelflow','Active -> Finalizing');
INSERT INTO "TransformationLog" VALUES(5,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:32.183132','parcelflow','Finalizing -> Completed');
INSERT INTO "TransformationLog" VALUES(6,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:33.125482','manager','Completed -> Archiving');
INSERT INTO "TransformationLog" VALUES(7,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:33.260318','parcelflow','totals: 2 Processed; 0 NotProcessed; A +2 (60 B) -0 (0 B); BUFFER +0 (0 B) -2 (60 B); TAPE +2 (60 B) -0 (0 B)');
INSERT INTO "TransformationLog" VALUES(8,X'01A2C5C1F1AB70E0837C0F039AFC3B17','2026-12-30 07:02:33.320076','parcelflow','Archiving -> Archived');
INSERT INTO "TransformationLog" VALUES(9,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:34.227642','parcelflow','created with definition 65390ac4a273');
INSERT INTO "TransformationLog" VALUES(10,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:34.232533','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(11,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:34.257661','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(12,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:34.579441','parcelflow','Active -> Finalizing');
INSERT INTO "TransformationLog" VALUES(13,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:34.615438','parcelflow','Finalizing -> Completed');
INSERT INTO "TransformationLog" VALUES(14,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:35.699421','manager','Completed -> Active');
INSERT INTO "TransformationLog" VALUES(15,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:35.700140','manager','started to check all files, as round repair');
INSERT INTO "TransformationLog" VALUES(16,X'00000000000000000000000000000000','2026-12-30 07:02:35.973276','parcelflow','found 1 copy lost at A, starting with /exp/kept/2/1.raw');
INSERT INTO "TransformationLog" VALUES(17,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:36.018235','parcelflow','Active -> Finalizing');
INSERT INTO "TransformationLog" VALUES(18,X'01A2C5C1FBEF76EE83574C965D0C8E23','2026-12-30 07:02:36.051463','parcelflow','Finalizing -> Completed');
INSERT INTO "TransformationLog" VALUES(19,X'01A2C5C206E07422B81A325693367D3D','2026-12-30 07:02:37.027876','parcelflow','created with definition 66692211466c');
INSERT INTO "TransformationLog" VALUES(20,X'01A2C5C206E07422B81A325693367D3D','2026-12-30 07:02:37.046632','manager','request held: stage 2 files');
INSERT INTO "TransformationLog" VALUES(21,X'01A2C5C206E07422B81A325693367D3D','2026-12-30 07:02:37.899727','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(22,X'01A2C5C20E9D76DD8DEED78B7B68E4A2','2026-12-30 07:02:39.009097','parcelflow','created with definition aaaf43ff9dd6');
INSERT INTO "TransformationLog" VALUES(23,X'01A2C5C20E9D76DD8DEED78B7B68E4A2','2026-12-30 07:02:39.030256','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(24,X'01A2C5C20E9D76DD8DEED78B7B68E4A2','2026-12-30 07:02:39.055007','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(25,X'01A2C5C2125974538B08EA5DAECB865F','2026-12-30 07:02:39.964813','parcelflow','created with definition bc9301fafe83');
INSERT INTO "TransformationLog" VALUES(26,X'01A2C5C2125974538B08EA5DAECB865F','2026-12-30 07:02:39.976767','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(27,X'01A2C5C2125974538B08EA5DAECB865F','2026-12-30 07:02:39.993743','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(28,X'01A2C5C216B6738B9A84B61E6D2EC32A','2026-12-30 07:02:41.081202','parcelflow','created with definition 87107d93aa27');
INSERT INTO "TransformationLog" VALUES(29,X'01A2C5C216B6738B9A84B61E6D2EC32A','2026-12-30 07:02:41.101129','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(30,X'01A2C5C216B6738B9A84B61E6D2EC32A','2026-12-30 07:02:41.143669','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(31,X'00000000000000000000000000000000','2026-12-30 07:02:43.009890','parcelflow','found 1 copy conflicting at B, starting with /exp/differs.raw');
INSERT INTO "TransformationLog" VALUES(32,X'01A2C5C22250700EAFCDEDFFAB802FA0','2026-12-30 07:02:44.051623','parcelflow','created with definition a614333ebc60');
INSERT INTO "TransformationLog" VALUES(33,X'01A2C5C22250700EAFCDEDFFAB802FA0','2026-12-30 07:02:44.057770','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(34,X'01A2C5C22250700EAFCDEDFFAB802FA0','2026-12-30 07:02:44.090340','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(35,X'01A2C5C22DE673B29761DAC4F856AD2A','2026-12-30 07:02:47.023575','parcelflow','created with definition 672c2848ca79');
INSERT INTO "TransformationLog" VALUES(36,X'01A2C5C22DE673B29761DAC4F856AD2A','2026-12-30 07:02:47.037248','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(37,X'01A2C5C22DE673B29761DAC4F856AD2A','2026-12-30 07:02:47.061320','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(38,X'01A2C5C2337077799077EB1CBC35DABD','2026-12-30 07:02:48.437319','parcelflow','created with definition adcea0f857ad');
INSERT INTO "TransformationLog" VALUES(39,X'01A2C5C2337077799077EB1CBC35DABD','2026-12-30 07:02:48.451181','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(40,X'01A2C5C2337077799077EB1CBC35DABD','2026-12-30 07:02:48.530875','parcelflow','the feeder has no more');
INSERT INTO "TransformationLog" VALUES(41,X'00000000000000000000000000000000','2026-12-30 07:02:51.277309','parcelflow','found 2 copies corrupt at BACKUP, starting with /exp/policy/edited.raw');
INSERT INTO "TransformationLog" VALUES(42,X'00000000000000000000000000000000','2026-12-30 07:02:51.489831','parcelflow','found 1 copy lost at BACKUP, starting with /exp/policy/lost.raw');
INSERT INTO "TransformationLog" VALUES(43,X'01A2C5C2337077799077EB1CBC35DABD','2026-12-30 07:02:52.609585','parcelflow','repairing 3 files, starting with /exp/policy/edited.raw');
INSERT INTO "TransformationLog" VALUES(44,X'01A2C5C2508D752AA6B80857C561C2B7','2026-12-30 07:02:55.889283','parcelflow','created with definition 02b85d4ec3a8');
INSERT INTO "TransformationLog" VALUES(45,X'01A2C5C2508D752AA6B80857C561C2B7','2026-12-30 07:02:55.905551','parcelflow','New -> Active');
INSERT INTO "TransformationLog" VALUES(46,X'01A2C5C2508D752AA6B80857C561C2B7','2026-12-30 07:02:55.940293','parcelflow','the feeder has no more');
CREATE TABLE "Transformations" (
	"TransformationID" BLOB NOT NULL, 
	"Name" TEXT NOT NULL, 
	"Status" TEXT NOT NULL, 
	"Note" TEXT NOT NULL, 
	"Since" DATETIME NOT NULL, 
	"DefinitionHash" TEXT NOT NULL, 
	"DependsOn" TEXT NOT NULL, 
	"FeederStatus" TEXT NOT NULL, 
	"Bookmark" TEXT NOT NULL, 
	"Flush" BOOLEAN NOT NULL, 
	"Stirred" BOOLEAN NOT NULL, 
	"RecentFiles" INTEGER NOT NULL, 
	"RecentFailures" INTEGER NOT NULL, 
	"FedAt" DATETIME, "Maintains" BOOLEAN, 
	PRIMARY KEY ("TransformationID"), 
	CONSTRAINT "TransformationsByName" UNIQUE ("Name")
);
INSERT INTO "Transformations" VALUES(X'01A2C5C1F1AB70E0837C0F039AFC3B17','archived','Archived','','2026-12-30 07:02:33.319849','d9aff95350a2b71dcf5036fefbd4445a','[]','Off','null',0,1,2,0,'2026-12-30 07:02:31.612954',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C1FBEF76EE83574C965D0C8E23','restored','Completed','','2026-12-30 07:02:36.051149','65390ac4a273a60b605e79eab279986e','[]','Off','null',0,1,4,0,'2026-12-30 07:02:34.239763',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C206E07422B81A325693367D3D','stage','Active','','2026-12-30 07:02:37.898996','66692211466c20e317fb5089ea0b0b2d','[]','On','null',0,1,2,0,'2026-12-30 07:02:37.904585',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C20E9D76DD8DEED78B7B68E4A2','waiting','Active','','2026-12-30 07:02:39.025809','aaaf43ff9dd6f0ed5a4c1c6ae2c22645','[]','Off','null',0,0,0,0,'2026-12-30 07:02:39.033231',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C2125974538B08EA5DAECB865F','listed','Active','','2026-12-30 07:02:39.976168','bc9301fafe834c4e55b9bbafa552e8cd','[]','Off','null',0,0,0,0,'2026-12-30 07:02:39.979793',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C216B6738B9A84B61E6D2EC32A','flying','Active','','2026-12-30 07:02:41.100528','87107d93aa27c1876b8b8f72630f3fbc','[]','Off','null',0,0,0,0,'2026-12-30 07:02:41.108510',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C22250700EAFCDEDFFAB802FA0','to_tape','Active','','2026-12-30 07:02:44.057114','a614333ebc60cf95b996f30e5a2ea791','[]','Off','null',0,0,3,0,'2026-12-30 07:02:44.060810',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C22DE673B29761DAC4F856AD2A','from_tape','Active','','2026-12-30 07:02:47.036486','672c2848ca796f76f1c85ef01ba2f06e','[]','Off','null',0,0,0,0,'2026-12-30 07:02:47.044981',0);
INSERT INTO "Transformations" VALUES(X'01A2C5C2337077799077EB1CBC35DABD','policy','Active','','2026-12-30 07:02:48.450124','adcea0f857ad2e6ba0e312f1fdd786e3','[]','Off','null',0,1,4,0,'2026-12-30 07:02:48.475279',1);
INSERT INTO "Transformations" VALUES(X'01A2C5C2508D752AA6B80857C561C2B7','evict','Active','','2026-12-30 07:02:55.904806','02b85d4ec3a86f76130b6805d8b985a9','[]','Off','null',0,0,0,0,'2026-12-30 07:02:55.913234',0);
CREATE TABLE "UnmetGoals" (
	"LFN" TEXT NOT NULL, 
	"TransformationID" BLOB NOT NULL, 
	"Problem" TEXT NOT NULL, "Copies" INTEGER, "Since" DATETIME, "Fed" BOOLEAN, 
	PRIMARY KEY ("LFN", "TransformationID")
);
INSERT INTO "UnmetGoals" VALUES('/exp/policy/edited.raw',X'01A2C5C2337077799077EB1CBC35DABD','@["TOO_FEW_COPIES", {"have": 0, "lfn": "/exp/policy/edited.raw", "ses": ["BACKUP"], "wanted": 1}, {}]',1,'2026-12-30 07:02:51.439328',1);
INSERT INTO "UnmetGoals" VALUES('/exp/policy/rotten.raw',X'01A2C5C2337077799077EB1CBC35DABD','@["TOO_FEW_COPIES", {"have": 0, "lfn": "/exp/policy/rotten.raw", "ses": ["BACKUP"], "wanted": 1}, {}]',1,'2026-12-30 07:02:51.439338',1);
INSERT INTO "UnmetGoals" VALUES('/exp/policy/lost.raw',X'01A2C5C2337077799077EB1CBC35DABD','@["TOO_FEW_COPIES", {"have": 0, "lfn": "/exp/policy/lost.raw", "ses": ["BACKUP"], "wanted": 1}, {}]',1,'2026-12-30 07:02:51.515263',1);
CREATE TABLE "UnmigratedCopies" (
	"StorageElement" TEXT NOT NULL, 
	"LFN" TEXT NOT NULL, 
	"Size" BIGINT NOT NULL, 
	"Since" DATETIME NOT NULL, 
	PRIMARY KEY ("StorageElement", "LFN")
);
INSERT INTO "UnmigratedCopies" VALUES('HSM','/exp/cold/migrating.raw',37,'2026-12-30 07:02:44.362793');
CREATE INDEX "DataParcelsCountersJournalByKey" ON "DataParcelsCountersJournal" ("TransformationID");
CREATE INDEX "HoldsByLFN" ON "Holds" ("LFN");
CREATE INDEX "InputsByLane" ON "Inputs" ("TransformationID", "Status", "Cause", "StorageElements", "Due", "InputID");
CREATE INDEX "ParcelsByStatus" ON "Parcels" ("TransformationID", "Status", "ParcelID");
CREATE INDEX "RequestsByTransformation" ON "Requests" ("TransformationID", "Finished", "ParcelID");
CREATE INDEX "StorageUsageJournalByKey" ON "StorageUsageJournal" ("StorageElement");
CREATE INDEX "TransformationCountersJournalByKey" ON "TransformationCountersJournal" ("TransformationID");
CREATE INDEX "TransformationLogByTransformation" ON "TransformationLog" ("TransformationID", "LogID");
CREATE INDEX "CleanupsByAge" ON "Cleanups" ("StorageElement", "Kind", "At");
CREATE INDEX "ReplicasByAge" ON "Replicas" ("Registered");
CREATE INDEX "LossesToLog" ON "Losses" ("Logged");
COMMIT;
