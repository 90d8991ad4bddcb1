PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE edges (child INTEGER NOT NULL, parent INTEGER NOT NULL, PRIMARY KEY (child, parent)) WITHOUT ROWID;
CREATE TABLE formats (part TEXT PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO "formats" VALUES('braid',1);
INSERT INTO "formats" VALUES('gossip',1);
CREATE TABLE items (
            seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, kind INTEGER NOT NULL, type TEXT, author TEXT NOT NULL,
            event TEXT NOT NULL, digest TEXT NOT NULL);
INSERT INTO "items" VALUES(1,'f276327180d387f0e5ee150b47994b5af06ad7039d5fb8e7a5bb59daf4d92ea1',7430,'note','79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798','{"id":"f276327180d387f0e5ee150b47994b5af06ad7039d5fb8e7a5bb59daf4d92ea1","pubkey":"79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798","created_at":1798197341,"kind":7430,"tags":[["t","note"]],"content":"{\"text\":\"In the braid.\"}","sig":"1f5915f4b5b45d07b9c46a7b5432840ab17cc0d1818f3c2f69bb875aacda19c5a3b3a08529534fffea8c0d0ef2564bc9366a23db471c1e789a67d3d4938f55e4"}','f276327180d387f0e5ee150b47994b5af06ad7039d5fb8e7a5bb59daf4d92ea1');
CREATE TABLE knots (
            id TEXT PRIMARY KEY, work INTEGER NOT NULL, txxms INTEGER NOT NULL, height INTEGER NOT NULL);
CREATE TABLE neighbours (peer TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE orphans (id TEXT PRIMARY KEY, lacks TEXT NOT NULL, event TEXT NOT NULL, since REAL NOT NULL);
CREATE TABLE tips (id TEXT NOT NULL UNIQUE);
INSERT INTO "tips" VALUES('f276327180d387f0e5ee150b47994b5af06ad7039d5fb8e7a5bb59daf4d92ea1');
CREATE INDEX items_by_type ON items (type, seq);
CREATE INDEX knots_by_work ON knots (work);
CREATE INDEX orphans_by_lack ON orphans (lacks)
        ;
COMMIT;
