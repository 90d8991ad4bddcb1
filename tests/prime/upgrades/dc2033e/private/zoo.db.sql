PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE ageing (believed REAL NOT NULL, doubts INTEGER NOT NULL);
INSERT INTO "ageing" VALUES(1.7986031436783716679e+09,0);
CREATE TABLE alerts (
            id INTEGER PRIMARY KEY AUTOINCREMENT, cause TEXT NOT NULL, soul TEXT, text TEXT NOT NULL,
            fault INTEGER NOT NULL, since REAL NOT NULL, expires REAL, cleared REAL);
CREATE TABLE approvals (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, cap TEXT NOT NULL, method TEXT NOT NULL,
            arguments TEXT NOT NULL, run INTEGER NOT NULL, thread TEXT NOT NULL, hops INTEGER NOT NULL,
            origin TEXT NOT NULL, helper TEXT NOT NULL, asked REAL NOT NULL, expires REAL NOT NULL,
            state TEXT NOT NULL, decided REAL, result TEXT);
INSERT INTO "approvals" VALUES(1,'scribe','publish','nostr_publish','{"text":"This one waits for a yes.","kind":1,"topic":"activity"}',4,'21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359',0,'','',1.79860314937179160119e+09,1.79886234937179160121e+09,'pending',NULL,NULL);
CREATE TABLE audit (
            id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, soul TEXT NOT NULL, event TEXT NOT NULL,
            cap TEXT NOT NULL, method TEXT NOT NULL, detail TEXT NOT NULL, run INTEGER, hash TEXT NOT NULL);
INSERT INTO "audit" VALUES(1,1.79860314369873499872e+09,'scribe','granted','files','','grant 1 from zoo.toml: {"wiki":"rw"}',NULL,'e91e66e289b689881982579e16b0a2e1c4235b78a3259a3fd9d70587e8e31c5b');
INSERT INTO "audit" VALUES(2,1.79860314369896054269e+09,'scribe','granted','model','','grant 2 from zoo.toml: true',NULL,'2775beab47c7aa1895f3f0914a24b81e6fcb0c3116e8d75ed14f9afa51dbd46b');
INSERT INTO "audit" VALUES(3,1.79860314369906973842e+09,'scribe','granted','skills','','grant 3 from zoo.toml: true',NULL,'05a81a04a61b83747397912ef5c141be8842fbe6cc1457021d857a6fd32fb8be');
INSERT INTO "audit" VALUES(4,1.79860314369916749e+09,'clerk','granted','model','','grant 4 from zoo.toml: true',NULL,'b1b003777ed95e0fa9b86137049caa2812a0d5e65248d008f2f6de77a8ef6a52');
INSERT INTO "audit" VALUES(5,1.7986031436992542744e+09,'clerk','granted','skills','','grant 5 from zoo.toml: true',NULL,'064849655ca8a737cfc9dee0048ff0f29a8eb529734b2a2c9844e798db7705ba');
INSERT INTO "audit" VALUES(6,1.79860314369933986661e+09,'local','granted','ask','','grant 6 from zoo.toml: ["*"]',NULL,'ad5f10db46d1053a9c2037c71a66953aea82005d009f8532fd54c0ce8d696225');
INSERT INTO "audit" VALUES(7,1.79860314472432136542e+09,'scribe','call','files','file_load','{"path":"wiki/log.md"}',1,'8396bd2b61399c63c444e30b10ae2ce3eadc74764f6fac0955a4f7e77b4ee084');
INSERT INTO "audit" VALUES(8,1.79860314472957777973e+09,'scribe','call','files','file_walk','{"path":"wiki/log.md","skip":0,"limit":5000}',1,'1d26db05c81b6434329616b627382cd7ee49587f233bf0d8dae30f3700528053');
INSERT INTO "audit" VALUES(9,1.7986031447309675217e+09,'scribe','call','files','file_write','{"path":"wiki/log.md"}',1,'8e167adf30f37384f4822ac61f9513adbb94adb68512993d4b30f954854806b7');
INSERT INTO "audit" VALUES(10,1.79860314473955512051e+09,'scribe','call','files','file_walk','{"path":"wiki","skip":0,"limit":5000}',1,'7d2b6500cae0d6ffecefa5ff97e60238afe745d53ceb9fe68eff51baa6d922b5');
INSERT INTO "audit" VALUES(11,1.7986031447421422005e+09,'scribe','call','files','file_load_each','{"paths":["wiki/log.md"]}',1,'1a3ba8ac44759e19cce66cef39afc0410b20a4c8edd21f23436c11e3b99c4f15');
INSERT INTO "audit" VALUES(12,1.7986031447480146885e+09,'scribe','call','files','file_write','{"path":"wiki/index.md"}',1,'1e6b1511d8946336f22bce53e2e123ddf5d25b120fff9a292bc50a38ffa79031');
INSERT INTO "audit" VALUES(13,1.79860314656642770762e+09,'scribe','call','model','model_complete','{}',2,'bcae649f929badcafa30620dbd2c3645d30f388b96f43cab4246e5b2364eb2c2');
INSERT INTO "audit" VALUES(14,1.79860314818078541754e+09,'scribe','granted','web','','grant 7 from operator: ["example.org"] 3 uses',NULL,'8153d06ea324f2f88f846162cbc331b73e1269f448be0b6f5dfa4c57ae5e4e19');
INSERT INTO "audit" VALUES(15,1.79860314819972062112e+09,'clerk','granted','web','','grant 8 from operator: ["example.org"] 3 uses',NULL,'1a2eb2d26856729e38a6f5dcffe45384bae7e5f3bf7d4c67285fabc546e2196e');
INSERT INTO "audit" VALUES(16,1.79860314820864057539e+09,'scribe','revoked','web','','grant 7 from operator: ["example.org"] 3 uses',NULL,'77f898a4509ca0992a3780521f8a33642b61ff7b9d0457802951ed4915aaefbb');
INSERT INTO "audit" VALUES(17,1.7986031491829833984e+09,'scribe','granted','publish','','grant 9 from zoo.toml: [1]',NULL,'d9663973c76d8d73543ceda6330f6a3973abe0d84c194840821c355467e81260');
INSERT INTO "audit" VALUES(18,1.79860314921739888188e+09,'scribe','call','files','file_walk','{"path":"wiki/log.md","skip":0,"limit":5000}',3,'660e078e225787a53eef02771960f79433e58c75922a99862f17395312ffd037');
INSERT INTO "audit" VALUES(19,1.79860314922075176236e+09,'scribe','call','files','file_load','{"path":"wiki/log.md"}',3,'5ae3e11c15ee681c14fbdb4b398f428416159f5bcf63f2c7ed1a60b6226a7bbc');
INSERT INTO "audit" VALUES(20,1.79860314922334289548e+09,'scribe','call','files','file_walk','{"path":"wiki/log.md","skip":0,"limit":5000}',3,'09ac01b179fc2f37d5d72983da2b52024b363c6dccbb08fb9f945565c7cdcd02');
INSERT INTO "audit" VALUES(21,1.79860314923166108129e+09,'scribe','call','files','file_append','{"path":"wiki/log.md"}',3,'700041d3c428be7e7402818ecfa9f40edb97904b9b9e2f27594df4990072585c');
INSERT INTO "audit" VALUES(22,1.79860314930438041679e+09,'scribe','call','model','model_complete','{}',4,'b0b0f990f0a6428743378d1e8532500d06253e8ff3fc0879222bec39176b2c94');
INSERT INTO "audit" VALUES(23,1.79860314937195801734e+09,'scribe','waiting','publish','nostr_publish','approval 1: {"text":"This one waits for a yes.","kind":1,"topic":"activity"}',4,'add26782d3525fb2e98e917ba0167bcaaac34aea122567c2610f7d98df0c1256');
INSERT INTO "audit" VALUES(24,1.79860314938702201838e+09,'scribe','call','model','model_complete','{}',4,'6de7f868bdec7b9dbaa78253df43082a1bab6e12536b6c33d4854771e69472eb');
INSERT INTO "audit" VALUES(25,1.7986031495320136547e+09,'scribe','call','files','file_walk','{"path":"wiki/log.md","skip":0,"limit":5000}',5,'c87fa5f7d4df321089ec5113e8066f0cc4df4722553ec4b978583b930ef6c021');
INSERT INTO "audit" VALUES(26,1.79860314954449224469e+09,'scribe','call','files','file_append','{"path":"wiki/log.md"}',5,'ac5c83769a37cf1b8f2e2ec9836e70594335cf1771ff355c3a83d0a8e31f297b');
CREATE TABLE awaited (id TEXT PRIMARY KEY, peer TEXT NOT NULL, since REAL NOT NULL);
CREATE TABLE chat_heard (platform TEXT, chat TEXT, id TEXT, at REAL NOT NULL, PRIMARY KEY (platform, chat, id));
CREATE TABLE chat_outbox (
            id INTEGER PRIMARY KEY AUTOINCREMENT, platform TEXT NOT NULL, chat TEXT NOT NULL, text TEXT NOT NULL,
            reply_to TEXT, tries INTEGER NOT NULL DEFAULT 0, due REAL NOT NULL DEFAULT 0);
CREATE TABLE chat_pairs (
            platform TEXT NOT NULL, sender TEXT NOT NULL, chat TEXT NOT NULL, name TEXT NOT NULL, since REAL NOT NULL,
            thread TEXT NOT NULL, last_approval INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (platform, sender));
CREATE TABLE conversations (
            soul TEXT NOT NULL, thread TEXT NOT NULL, updated REAL NOT NULL, messages TEXT NOT NULL,
            PRIMARY KEY (soul, thread));
INSERT INTO "conversations" VALUES('scribe','322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d',1.79860314685167098046e+09,'[{"role":"user","content":"Hello."},{"role":"assistant","content":"A scripted answer."}]');
INSERT INTO "conversations" VALUES('scribe','21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359',1.79860314943753051755e+09,'[{"role":"user","content":"Hello."},{"role":"assistant","content":"","tool_calls":[{"id":"call_2_0","call_id":"call_2_0","response_item_id":"fc_2_0","type":"function","function":{"name":"nostr_publish","arguments":"{\"text\": \"This one waits for a yes.\"}"}}]},{"role":"tool","content":"{\"status\":\"waiting for approval\",\"approval\":1,\"note\":\"This call waits for the operator''s approval. Do not repeat it: the result will come as a signal.\"}","name":"nostr_publish","tool_call_id":"call_2_0"},{"role":"assistant","content":"{\"status\":\"waiting for approval\",\"approval\":1,\"note\":\"This call waits for the operator''s approval. Do not repeat it: the result will come as a signal.\"}"}]');
CREATE TABLE dead_letters (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, seq INTEGER NOT NULL,
            reason TEXT NOT NULL, at REAL NOT NULL);
CREATE TABLE deliveries (
            soul TEXT NOT NULL, rank INTEGER NOT NULL, seq INTEGER NOT NULL, principal TEXT NOT NULL,
            kind TEXT NOT NULL, attempts INTEGER NOT NULL DEFAULT 0,
            PRIMARY KEY (soul, rank, seq)) WITHOUT ROWID;
INSERT INTO "deliveries" VALUES('clerk',0,7,'operator','question',0);
CREATE TABLE dm_commands (
            id TEXT PRIMARY KEY, soul TEXT, kind INTEGER NOT NULL, written INTEGER NOT NULL, text TEXT NOT NULL,
            state TEXT NOT NULL);
CREATE TABLE dm_habits (public TEXT PRIMARY KEY, kind INTEGER NOT NULL, at INTEGER NOT NULL);
CREATE TABLE dm_operator (public TEXT NOT NULL, since REAL NOT NULL, last_approval INTEGER NOT NULL);
CREATE TABLE dms_unsealed (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, once TEXT UNIQUE, author TEXT NOT NULL, receiver TEXT NOT NULL,
            kind INTEGER NOT NULL, text TEXT NOT NULL);
CREATE TABLE duty_memory (soul TEXT PRIMARY KEY, memory TEXT NOT NULL);
INSERT INTO "duty_memory" VALUES('scribe','{"log_bytes":292}');
CREATE TABLE exports (grant_id INTEGER PRIMARY KEY, nonce BLOB NOT NULL);
CREATE TABLE facts (fact TEXT PRIMARY KEY, author TEXT NOT NULL);
CREATE TABLE failed_turns (soul TEXT PRIMARY KEY, in_a_row INTEGER NOT NULL);
CREATE TABLE formats (part TEXT PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO "formats" VALUES('bus',2);
INSERT INTO "formats" VALUES('runs',2);
INSERT INTO "formats" VALUES('alerts',1);
INSERT INTO "formats" VALUES('audit',1);
INSERT INTO "formats" VALUES('approvals',1);
INSERT INTO "formats" VALUES('grants',1);
INSERT INTO "formats" VALUES('fleet',1);
INSERT INTO "formats" VALUES('link',1);
INSERT INTO "formats" VALUES('carriage',1);
INSERT INTO "formats" VALUES('spending',2);
INSERT INTO "formats" VALUES('mirror',1);
INSERT INTO "formats" VALUES('exports',1);
INSERT INTO "formats" VALUES('gateway',1);
INSERT INTO "formats" VALUES('links',1);
INSERT INTO "formats" VALUES('outbox',1);
INSERT INTO "formats" VALUES('mcp',1);
INSERT INTO "formats" VALUES('messenger',1);
INSERT INTO "formats" VALUES('operator_dms',1);
INSERT INTO "formats" VALUES('ageing',1);
INSERT INTO "formats" VALUES('replay',2);
INSERT INTO "formats" VALUES('turns',1);
INSERT INTO "formats" VALUES('sessions',1);
INSERT INTO "formats" VALUES('scheduler',1);
INSERT INTO "formats" VALUES('space',1);
CREATE TABLE grants (
            id INTEGER PRIMARY KEY AUTOINCREMENT, holder TEXT NOT NULL, cap TEXT NOT NULL, scope TEXT NOT NULL,
            giver TEXT NOT NULL, parent INTEGER, limits TEXT NOT NULL, preapproved INTEGER NOT NULL,
            used INTEGER NOT NULL DEFAULT 0, recent TEXT NOT NULL DEFAULT '[]', changed REAL NOT NULL, ended TEXT);
INSERT INTO "grants" VALUES(1,'scribe','files','{"wiki":"rw"}','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79860314369864869119e+09,NULL);
INSERT INTO "grants" VALUES(2,'scribe','model','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.7986031436989243031e+09,NULL);
INSERT INTO "grants" VALUES(3,'scribe','skills','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79860314369904398914e+09,NULL);
INSERT INTO "grants" VALUES(4,'clerk','model','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79860314369913935656e+09,NULL);
INSERT INTO "grants" VALUES(5,'clerk','skills','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79860314369923400884e+09,NULL);
INSERT INTO "grants" VALUES(6,'local','ask','["*"]','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79860314369932031627e+09,NULL);
INSERT INTO "grants" VALUES(7,'scribe','web','["example.org"]','operator',NULL,'[null,3,null,null]',0,0,'[]',1.79860314820852351192e+09,'revoked');
INSERT INTO "grants" VALUES(8,'clerk','web','["example.org"]','operator',NULL,'[null,3,null,null]',0,0,'[]',1.7986031481995933056e+09,NULL);
INSERT INTO "grants" VALUES(9,'scribe','publish','[1]','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79860314918291592598e+09,NULL);
CREATE TABLE holds (soul TEXT NOT NULL, hold TEXT NOT NULL, PRIMARY KEY (soul, hold));
INSERT INTO "holds" VALUES('clerk','stopped');
CREATE TABLE jobs (
            soul TEXT NOT NULL, job TEXT NOT NULL, schedule TEXT NOT NULL, last REAL NOT NULL, signal TEXT,
            PRIMARY KEY (soul, job));
INSERT INTO "jobs" VALUES('scribe','duty','never',1798603143.0,'dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb');
INSERT INTO "jobs" VALUES('clerk','duty','never',1798603143.0,NULL);
CREATE TABLE letters (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, peer TEXT NOT NULL, id TEXT NOT NULL, slot TEXT,
            written INTEGER NOT NULL, body TEXT NOT NULL, UNIQUE (peer, id), UNIQUE (peer, slot));
CREATE TABLE letters_seen (
            peer TEXT NOT NULL, id TEXT NOT NULL, written INTEGER NOT NULL, verdict TEXT NOT NULL,
            PRIMARY KEY (peer, id)) WITHOUT ROWID
        ;
CREATE TABLE link_mark (seq INTEGER, digest TEXT);
INSERT INTO "link_mark" VALUES(0,'0');
CREATE TABLE mcp_tools (server TEXT, name TEXT, approved TEXT, seen TEXT, PRIMARY KEY (server, name));
CREATE TABLE mirrored (seq INTEGER NOT NULL);
INSERT INTO "mirrored" VALUES(12);
CREATE TABLE outbox (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, once TEXT UNIQUE, author TEXT NOT NULL,
            kind INTEGER NOT NULL, slot TEXT, event TEXT NOT NULL, queued REAL NOT NULL, sent REAL);
CREATE TABLE outbox_verdicts (
            id TEXT NOT NULL, relay TEXT NOT NULL, accepted INTEGER NOT NULL, reason TEXT NOT NULL,
            PRIMARY KEY (id, relay)) WITHOUT ROWID
        ;
CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, trigger TEXT NOT NULL, kind TEXT NOT NULL,
            signal TEXT NOT NULL, thread TEXT NOT NULL, attempt INTEGER NOT NULL, missed INTEGER NOT NULL,
            started REAL NOT NULL, ended REAL, outcome TEXT, reply TEXT, error TEXT,
            tokens INTEGER NOT NULL DEFAULT 0, files TEXT NOT NULL DEFAULT '[]');
INSERT INTO "runs" VALUES(1,'scribe','schedule','duty','dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb','dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb',1,0,1.79860314469350194926e+09,1.79860314475766301157e+09,'ok','Indexed 1 page; 0 broken links.',NULL,0,'["wiki/log.md","wiki/index.md"]');
INSERT INTO "runs" VALUES(2,'scribe','operator','question','322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d','322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d',1,0,1.79860314651739859582e+09,1.79860314685157227513e+09,'ok','A scripted answer.',NULL,420,'[]');
INSERT INTO "runs" VALUES(3,'scribe','signal','notice','fa1e3ed896509685e63ff312a8fdec1b253a1c338c3b56d91190e8404e2a09f6','fa1e3ed896509685e63ff312a8fdec1b253a1c338c3b56d91190e8404e2a09f6',1,0,1.7986031491933157444e+09,1.79860314923641586301e+09,'ok','Logged 1.',NULL,0,'["wiki/log.md"]');
INSERT INTO "runs" VALUES(4,'scribe','operator','question','21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359','21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359',1,0,1.79860314923691058152e+09,1.79860314943744921682e+09,'ok','{"status":"waiting for approval","approval":1,"note":"This call waits for the operator''s approval. Do not repeat it: the result will come as a signal."}',NULL,840,'[]');
INSERT INTO "runs" VALUES(5,'scribe','signal','notice','f8b4de1f273b3a27735ef530f82843dd4fca9cbbf1f89a0b21209920d2283a80','f8b4de1f273b3a27735ef530f82843dd4fca9cbbf1f89a0b21209920d2283a80',1,0,1.79860314951312398913e+09,1.79860314955209279067e+09,'ok','Logged 1.',NULL,0,'["wiki/log.md"]');
CREATE TABLE sessions (
            soul TEXT NOT NULL, thread TEXT NOT NULL, state TEXT NOT NULL, updated REAL NOT NULL,
            PRIMARY KEY (soul, thread));
INSERT INTO "sessions" VALUES('scribe','322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d','resolved',1.79860314685277318958e+09);
INSERT INTO "sessions" VALUES('scribe','21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359','resolved',1.79860314943850469588e+09);
CREATE TABLE signals (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL,
            sender TEXT NOT NULL, recipient TEXT NOT NULL, timestamp INTEGER NOT NULL, data TEXT NOT NULL,
            event TEXT, principal TEXT NOT NULL, origin TEXT NOT NULL, thread TEXT NOT NULL,
            hops INTEGER NOT NULL, received REAL NOT NULL, volume INTEGER NOT NULL DEFAULT 0);
INSERT INTO "signals" VALUES(1,'dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb','request','prime','scribe',1798603143,'{"duty":true,"first":true}','{"id":"dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798603143,"kind":7420,"tags":[["t","request"],["from","prime"],["to","scribe"],["salt","01ce384eb0c4b147"]],"content":"{\"duty\":true,\"first\":true}","sig":"7bd805e56dcc49c3a9ffda00c96bacfae7a0008c6e61f9af863f9756f0b677489549d9ca175ebdb24abcf3fd9e9c0ae2557d6e4f9c82abc780ca3e5640e49b85"}','prime','','dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb',0,1.79860314372741413114e+09,26);
INSERT INTO "signals" VALUES(2,'b6261f1df95710506aeb09d918c9781b71d4b80fdd65b1b14fd23be2832d4b12','response','scribe','prime',1798603144,'{"text":"Indexed 1 page; 0 broken links.","run":1,"outcome":"ok","in_reply_to":"dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb"}','{"id":"b6261f1df95710506aeb09d918c9781b71d4b80fdd65b1b14fd23be2832d4b12","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798603144,"kind":7420,"tags":[["t","response"],["from","scribe"],["to","prime"],["salt","64dbf51c86e9a2fb"]],"content":"{\"text\":\"Indexed 1 page; 0 broken links.\",\"run\":1,\"outcome\":\"ok\",\"in_reply_to\":\"dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb\"}","sig":"88babbd0d698b909d47437dd916c070f3f141d1f1424dd6b2ac6c6bd5c83862c47298a8d59569555fbe1521027141ba398a32ac33c7f6d5954505309f75216f1"}','scribe','','dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb',1,1.79860314475811624524e+09,172);
INSERT INTO "signals" VALUES(3,'51123b2b6940256245a30ee2f72fe0cd983fb18651b635f6ac07ada2767c5623','task_complete','scribe','broadcast',1798603144,'{"run":1,"outcome":"ok"}','{"id":"51123b2b6940256245a30ee2f72fe0cd983fb18651b635f6ac07ada2767c5623","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798603144,"kind":7420,"tags":[["t","task_complete"],["from","scribe"],["to","broadcast"],["salt","42f417354f206b8f"]],"content":"{\"run\":1,\"outcome\":\"ok\"}","sig":"9641c78b6ac5a530c787bbd15ba703bd6527d59312f14b8dc629e144028be100fec588291b8860f614b3b7fe151d7dfd47c5cc7a986bc560b8c628d9cb006459"}','scribe','','dbf8c51a6fe157d0815d6078f27ad6669c44abf1cf0fa06d6ab29d6c6ac8ebcb',1,1.7986031447583575249e+09,196);
INSERT INTO "signals" VALUES(4,'322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d','request','operator','scribe',1798603146,'{"text":"Hello."}','{"id":"322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798603146,"kind":7420,"tags":[["t","request"],["from","operator"],["to","scribe"],["salt","4df8efdea6657970"]],"content":"{\"text\":\"Hello.\"}","sig":"7c88aaa6cf02fcbf03b93d50521a47321401ed9a55c9378e44c287d961e426ebb318c267f6618ddef4feaf840602f02db6b13dbd16c5d89059053dfdd5093793"}','operator','','322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d',0,1798603146.51697,213);
INSERT INTO "signals" VALUES(5,'2c68046f27b19772eacee959795c4c33cb5bdaadaceedc6d2ed7c6830396bd8f','response','scribe','operator',1798603146,'{"text":"A scripted answer.","run":2,"outcome":"ok","in_reply_to":"322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d"}','{"id":"2c68046f27b19772eacee959795c4c33cb5bdaadaceedc6d2ed7c6830396bd8f","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798603146,"kind":7420,"tags":[["t","response"],["from","scribe"],["to","operator"],["salt","93e5ef695809c79e"]],"content":"{\"text\":\"A scripted answer.\",\"run\":2,\"outcome\":\"ok\",\"in_reply_to\":\"322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d\"}","sig":"b30efa3feb6bfb8ff1213b12b3bf232ab8e56b2c0b988b8b321b0fdc3b6440f93d1bacc8a6a27455b08ada775f2af36da36e3683fc8905e18f41c34cd338e8be"}','scribe','','322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d',1,1.79860314685201573376e+09,346);
INSERT INTO "signals" VALUES(6,'76b1387004adf367d11d2744476cb32d80daf600ccf1be5820c603d92b876d6e','task_complete','scribe','broadcast',1798603146,'{"run":2,"outcome":"ok"}','{"id":"76b1387004adf367d11d2744476cb32d80daf600ccf1be5820c603d92b876d6e","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798603146,"kind":7420,"tags":[["t","task_complete"],["from","scribe"],["to","broadcast"],["salt","0da7bb36fff2b7b7"]],"content":"{\"run\":2,\"outcome\":\"ok\"}","sig":"244000f87db87e329d3e9a44de08b5673e849bd10d3b0e52f489626c5d6671f51d40e50ae18ddda42c1e1c63e503e4b2165222358ab2218fc2c599f86264ddde"}','scribe','','322c5bf8dd3cc8e63d9cbef06e5f8810405aedfd3780d30361b7efdd00d1a04d',1,1.79860314685226583479e+09,370);
INSERT INTO "signals" VALUES(7,'dd17aeb31e8d904e45acbc935d565742bde0a2c8653f7065674f27020e76843a','request','operator','clerk',1798603148,'{"text":"This one waits."}','{"id":"dd17aeb31e8d904e45acbc935d565742bde0a2c8653f7065674f27020e76843a","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798603148,"kind":7420,"tags":[["t","request"],["from","operator"],["to","clerk"],["salt","8075c43c570e1942"]],"content":"{\"text\":\"This one waits.\"}","sig":"40def524c662a97fe9cb47b19e57c627865d518ef5fef302766000d305ebd2adcbf909b6b7116e6f006d7e0c6582b8b267a3b94bcdf36cd1d4361f3c28df9396"}','operator','','dd17aeb31e8d904e45acbc935d565742bde0a2c8653f7065674f27020e76843a',0,1.79860314816477155682e+09,396);
INSERT INTO "signals" VALUES(8,'fa1e3ed896509685e63ff312a8fdec1b253a1c338c3b56d91190e8404e2a09f6','config_change','prime','broadcast',1798603149,'{"keys":["souls.scribe.caps.publish"]}','{"id":"fa1e3ed896509685e63ff312a8fdec1b253a1c338c3b56d91190e8404e2a09f6","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798603149,"kind":7420,"tags":[["t","config_change"],["from","prime"],["to","broadcast"],["salt","6ffc0630fec055fd"]],"content":"{\"keys\":[\"souls.scribe.caps.publish\"]}","sig":"653834995f717b60f915f0f5c772cc4c60ef2283435c56a9eea9510ca540c984f72129fe4cb019a5b8c749ea3c51c18431ac00c2fca777b0ac00fb9103cff402"}','prime','','fa1e3ed896509685e63ff312a8fdec1b253a1c338c3b56d91190e8404e2a09f6',0,1.79860314919005465509e+09,434);
INSERT INTO "signals" VALUES(9,'21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359','request','operator','scribe',1798603149,'{"text":"Hello."}','{"id":"21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798603149,"kind":7420,"tags":[["t","request"],["from","operator"],["to","scribe"],["salt","dc616b8903bc52eb"]],"content":"{\"text\":\"Hello.\"}","sig":"a6755fee9037bf7a52addb0de11da323e4d76f37027afe6632eb2eef3d71093655d6aed3e0d6ca334d090ded19fe406a108d9a6125312837d15aecfb84e9c51e"}','operator','','21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359',0,1.79860314920451307293e+09,451);
INSERT INTO "signals" VALUES(10,'80ba0d4d68357526865157bdc8e8301b8908d252f2bd73aabcc94bcaf2510d8e','response','scribe','operator',1798603149,'{"text":"{\"status\":\"waiting for approval\",\"approval\":1,\"note\":\"This call waits for the operator''s approval. Do not repeat it: the result will come as a signal.\"}","run":4,"outcome":"ok","in_reply_to":"21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359"}','{"id":"80ba0d4d68357526865157bdc8e8301b8908d252f2bd73aabcc94bcaf2510d8e","pubkey":"fff97bd5755eeea420453a14355235d382f6472f8568a18b2f057a1460297556","created_at":1798603149,"kind":7420,"tags":[["t","response"],["from","scribe"],["to","operator"],["salt","24059100e8ec2fce"]],"content":"{\"text\":\"{\\\"status\\\":\\\"waiting for approval\\\",\\\"approval\\\":1,\\\"note\\\":\\\"This call waits for the operator''s approval. Do not repeat it: the result will come as a signal.\\\"}\",\"run\":4,\"outcome\":\"ok\",\"in_reply_to\":\"21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359\"}","sig":"b52504aa89b3d9b8cb45ea8363528655f3bdfc939dbb4968fb8e873f097097fbb3dec195e8e2899ff86153ec83ec5529e637f3b49b85c965b9baf2a0da0a5d4f"}','scribe','','21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359',1,1.79860314943784761428e+09,728);
INSERT INTO "signals" VALUES(11,'633b53fa81a474db11c46578d49df3a9b78962bf4f43975f5ae65dc1d909c3fc','task_complete','scribe','broadcast',1798603149,'{"run":4,"outcome":"ok"}','{"id":"633b53fa81a474db11c46578d49df3a9b78962bf4f43975f5ae65dc1d909c3fc","pubkey":"fff97bd5755eeea420453a14355235d382f6472f8568a18b2f057a1460297556","created_at":1798603149,"kind":7420,"tags":[["t","task_complete"],["from","scribe"],["to","broadcast"],["salt","f3e22f645f11bfa9"]],"content":"{\"run\":4,\"outcome\":\"ok\"}","sig":"1d2a57564b113ef99fab4e119af15b822ff1be28e82ffd508ed85c5184aa4e109f1cee57a100cf54067223af6dd09703a44fc48c0715b80a0049561966d5f258"}','scribe','','21fcbc1a8aef039b2e15f0ff8b0317d328f23c08d20852936655de1c60ef4359',1,1.79860314943807172776e+09,752);
INSERT INTO "signals" VALUES(12,'f8b4de1f273b3a27735ef530f82843dd4fca9cbbf1f89a0b21209920d2283a80','config_change','prime','broadcast',1798603149,'{"keys":["model.url","model.name"]}','{"id":"f8b4de1f273b3a27735ef530f82843dd4fca9cbbf1f89a0b21209920d2283a80","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798603149,"kind":7420,"tags":[["t","config_change"],["from","prime"],["to","broadcast"],["salt","84b32fa516ffd0ea"]],"content":"{\"keys\":[\"model.url\",\"model.name\"]}","sig":"5adf3dcbc0d697e357f78b85198a2464283bd4a79b71bd786b84da44d7ea822b92b7a7c41e069c1c89ced6360be6b0d558e14dbfb70636b194dfde11e64cefe6"}','prime','','f8b4de1f273b3a27735ef530f82843dd4fca9cbbf1f89a0b21209920d2283a80',0,1.79860314951226305966e+09,787);
CREATE TABLE slots (
            soul TEXT NOT NULL, job TEXT NOT NULL, slot REAL NOT NULL, missed INTEGER NOT NULL,
            PRIMARY KEY (soul, job, slot)) WITHOUT ROWID
        ;
CREATE TABLE spending (
            day TEXT NOT NULL, soul TEXT NOT NULL, tokens INTEGER NOT NULL, charged INTEGER NOT NULL,
            cost REAL NOT NULL, PRIMARY KEY (day, soul)) WITHOUT ROWID
        ;
INSERT INTO "spending" VALUES('2026-12-30','scribe',1260,1568,0.0);
CREATE TABLE spending_day (day TEXT NOT NULL, calendar TEXT NOT NULL);
INSERT INTO "spending_day" VALUES('2026-12-30','2026-12-30');
CREATE TABLE tapes (run INTEGER PRIMARY KEY, size INTEGER NOT NULL, tape TEXT NOT NULL);
INSERT INTO "tapes" VALUES(1,1692,'eAHVV89v6zYMvu+v0NzLBrR5tmM79sOwy7ABA3oo9gbs0BR5skwnWmzLk5SmeUH+95FSkubHljXDuxTIIaJEiuT3kaLXgV50wUcW3bJgLrsK/wbVwq4CXBs57XhjUPS43i5oW8NfCzCWTtRatSTqtWyBBFbR0ggtS79GubG87VEcjYo8C4dRMsSDFbccZWt/2Udm9QLIoNRo2S83uJbeobLORRrxrIYoHVVhHqVVFo7yOh7xKsuyQiQJL+tI1GHNw6zKeBkXVSYyLnIoRek8m2ngX83aTPWUlxBdfAYtawlkehsEPENHQXSLpsED5WqietDcKr2L7AnFnVricp+UZJAVLjMLKyaqrg2QCbqg5S8TacmAVB3dGmUodSBRrtWiMQOtDJ4Y+MQPdgCqfqeyDho1ncxL1I5TUselmcyhp0vihFLdQqv0Cpdrl/huIlSHsRl3LYprpAJBNONm0qoKGpRRwJtv1kHHEX7igVqihuPOTC2JVwElgQSVnBJpUDJK4mECRc5rGCVFXtOuBrNoaHeNFGhgwvseHBnXgeBEHif2lsUMWuIOWSZXnQJ6NXPqbz8+AS6u0Wmk8/+CR6+JcD45BQodCBeHBUVyj3YYZ7VqKoSM/T4DBm1vV6zndsZIyTCLQn+A/nPLVmrBZqgxoGz1XGPCEXBiwzrgVSUJaN48aGKalUAbO8D6Q+Eala2P+sStT5ZrvHkp0QnOppp3FqqtE7fMLASKaXsuPyB5Bm1FniA376GbOotRGCcosqveccFYLbtpsCGIqGVI7Wrk0TvwdHBSlX+CsHhyj2ajXKleSPUR+HT8WjRb9UxuvvWKbfO4cPwEfKeAQZ5k+TdsQpheCy+WEUneH54Y0749YfuGmvvKpVZ1EixRW8yQrAK5yqxi+BRo5L57O1rZyXZBzwdp7lgjkXVT0P+PNhpb2FWoGuD6v3rACa5blfNgf8HX09VtIzvYVi1VLDOqBQf4LZMdFT7CzpRmJXRAFb9vBe+utDEJOAr4R+MU+4eGY7TEcx92t2INWOKB4MbNBoe9Iw7dSye7125yQIrLrWTvxeWesuTN/IqCX2p8cy+fP2GG1zgnxk/YCqxDXEPfcAHvvv4JVZeaYwiLUZTG18Dm7Pwram7IwCmk7ZE4R1D48QNvMkezwOZwFPEvML0jdG43jazH7vkZo/fj4OAtGwcbOvc6pBRVXVZJniZxEuHYWdDufkhxj8/B2OPucvx62123eLmZy57cQN6Pg0a20tIqDcPwxJOkHEapqJNhnZRxXosjTx6fzmLe0/ANQdPdBILPxw27V9PxuMPfHzRzuCGkAbAMpytmuMSXC3tcpTqcA2l6wTnGDewD9jPXjcTaxskEZwiugVrdZ5wTPnweeItnGR6KuCqTpCpjyIdxOjyKK1hqhTVzgFBwHigV9MWEj3H7ikyHUJVVPIqyIk5T/L448gg/gbaT0yFv3P3yC7EzT9EXZKb7GJj4QX33xZOMhtEwioss3JwD9jq9/EMwhqB5POHq0wlFIijzLM9EGcZhVFfhseOBx7X7yqiiveA8mLewDx9KeMEB0sNzyL9facfz5Ydv7+7YJ/chyTQ4szh9Ei1xLm7U0gzY3d2P/uzNDXvg+HnhV3fsEXn89J2fUr8/N2csfr2xGWjY2zgt/zwsCx4XQsQA+Dc9yughOXexBJu/AVeC38o=');
INSERT INTO "tapes" VALUES(2,2640,'eAHVWFuP27gVfu+vIJSHtsCM6+uMJ2+LFu0uumiDJsCijQObFimLNUWqJDWOYcx/73cO5cs4m+lO25e8GNYRz/07F+pQhM4Vb8X4RhRb4xT+Fv/qdEzGuwK0aDZO2gjyx0P/QEeC5kN0ogq+IZJvdZDJB6IlT5RYBrPW/GwaiJRNC/Lo/mF+N5yMpnc4qGSSoB2KpD8n4vleW+sHxRPeGTZmMh6Xs3U1V2pSlnN9N1EP5VpXwzs9q+bz0XA6nEmtKjW5nw/VZDi5G63vdaXUcKhGcjhVrL4OWv7fpNW+pXgMYeKjDqYymkSn0GlQ9KN25IjrrMXjer88xSWfefoEsvM7nDlHYjAb3c/uHvCmS+XSV1XUJIRUNPLz0iQKLTJCekccty7t8b+IvrNxEHzEiUGO90DRO3D69shyKKzfLLdrcIxnxI7HuNzqlpSMpxTsRjc+kMgDh94tS+/gXWS1IFcAAflXy7hsvNIWNHL56VeHwslG47F4xoKzsfY7wlZxWAARrSkXeFj0KV7AxEUhrXeayCz/icxWZgOsEFs1mU/nZamGUsn5g5rR26BjZ+ntoahNBNzI5o8U09KHoEvG7Sn8lSwTY5cOxNSV26Mqfg6mJFFH36yO0btl8lvNkZ4OKQHwisB5Jo9BpxfAO44TfIu/+07IoMV7RvyNSLUWZR28M6XVQfhKSBEbaa2orNaJCRsAJeKkTGLnwzaKyuOk0+IImMHCLRxJ3gUAgF9LQUCGxF3tBVIh1lo7IXdy379uYGw9EMTVdkkoJABnoaKWbaudVjdiZ1ItKGVRSKcEKlDHG2EgBiboHRmj4sLhiTyiHGd5DtAOIhm1hzOVNLbDaw8l8I78RfDBeTL6HA5mD4JgKeAzoia0LGuRWwtpXu3M1vwOoBw0asVWbbVuY09HV9Kf6c1A/MEL55PQyiTo9BH27bxY7+Gey6pvxQcPCXGnw43ocGBVGauXUctQ1ivENwtd3XAkc2wgrIISRIECQqFhh1q5ges/ZO/IQoQTQSMDotzf0A+nDy7f9mo4UyuIbq0scZbiglRZZA9WgMVntVKQcGQPOddij2yV8AAUk1jan8yjRpT5EEEidut/AttsnxSrN+KDSVbDCTLYGrcVyQsPbYgtErf6+JFYb8mVT59WLPI7R8EPe9HIsNUKtddRgXP7WhSiJK+plUOtCh5gUb3NpEK6PZnRwONawjTyMwF5vbnvgIJV262tiXVuCysGFDvwa8AKlZDADR6CuN0jKOCm6BzBDrO38a34Ho3OApRBVigORICElqJFg8vWscaFe/NGvN8aawHUn0gUWVcZrickD7L6/HJqA5gZ9ZFYlo9G7zgkRiEiJu1vm02T3oqfGFBbvWdkRsZGjjBXECKcMJyurF5TBZim9SEZt4FWn9Ay3UagmMtal5ipGwGZkTVuZet0ujVtCVf9jrJGBZ3zqhQ9U1D+zMfEOkiDgiUK1QoykmsMFFT0P7yPSJsTsUatDcRvfkjCaa2iyFpQ6bVBmRG6VK4bIFENfktwdQhouD2lrLelf0bcAXLkxom/0LmLIKxR5NQ5UPPIxIXOnvVFpbngb9cdJTp7j0zBeUYuiqPDyIya8EYGmBIVQ+jjEHEOsvK1LLcDnnABvZD6e0FPjXSmwuggAk+x2lN35+EQtEWfoznNj8YtUXklTS1+5ulndB4VT5czrfXoJJHEn6YZjXYinAfV/XQ8meqHuaz0/fRhXtHbi0HFHYj7LxlwKEpJe1BB5CwZQGlojpBkGr/MgPZev/L4kvrqK3hQr3mUftWi83Bnm5iBXNe0a/B+QZ78CDnIWQV4YQ0RHwBY3bRo963ErCGm3ArzgX7oES4ZkBStVgY0IJoNbL5U6PDYd6R9h16kUVucm+Ogbi+JBzCn7PWVWe+TDNDMpS/FJkgMH3Q1thJA61AcaJYXs4cswb71o3YbljgajqcgpX3L+w1KAdVcPFGKaAE2ISMqG0ArxvGk53aNk6dsWs8L6C9NPh1/bTYb/0hm/lIV/Ur8wvGr5DMDnLyK8t+4gaE3fqYxajVX5jeVT/h0WrkPcK+SecWkJe/KWYI2RnXAXknLkBe41QRgPzF0jDNNR5ch4jxiwQB1Gx3+O9gErOWvympedF6GwVVee5Yvnf0jliKePtgweJmhPRLVg05NKxISnvdGTjsNvDU2TKr4Uyv45kobQcDFNl+ErnP/zkrsqme33V5YzStNKSNfcy97x5jvCI1x525yAYqXW8nJipd7yk5aus+8UMHPBgovpy+fv0JG5vgSGL9HK6D9IGA086aLjH/b9U/Wc2iep/DhfjSjLyPHWv6PaWM5X80aX5xxs25aAOdZr85XamiK17vAeWe9TB1Tny8P59xdsHyZu75d8xms5sbBp46vzfF/79z9l4DDsyl693MzFIZdjO1jx+U97qrl/pWuxLRuYuvEKhy427Drl7n6yqiGmq+2dtTmq9o1O/fzuX22Ml5lmZJ6/BDSf92irJy+cgzHo/HkYaQnMzUcj4fXyyO27Yi7HCc/4CaJP4WMETsV1hnqr/x9gr85Fd+JvJZhy8lX4PwhDZdbXMyWKFp8ryB+fDdpibU7ScZGhYXt/I3j+OmDkYpF7PxmzLMNtxx7pk3HQ6w6/waLKK5f');
INSERT INTO "tapes" VALUES(3,1988,'eAHdWEtv20YQvvdXLNgCBVxb4UsP+lo0p6ANmgI9hK68IpfSVuQus1xaUQT9936z1IOSYsduekkviTn7mpnvm5c2nmmVd8uia+Ytpcrxp6e0lZnwIGnkXPGygfD9ZvdBGzKtCjmfZguu5m5fYXRFC7WRlRNYTZ8zo3me8cbSXRZLjeVVjZVgnExGfhTECRZybjlkG28p1u4pr9Ft2QyazMiZGGS8bgZ1Oytls/DutjggnZYFD0Qk8kkyGvrJaDIUo6gooiDkkyIXWTALhxEPsiiaZNFsOMqTIEh8MYn9WITcT4qR02lhBP/PblvomvT3oeKDMLKQgq62phWQiAehLD5VW5b4nK2nuhaGW20gLOBksb2DXOkVvo/+GQTJeOKHWGltNtVF0Qi6hd6o+MeptHSH1IoeDkaQ5q1d4++dD41usGPvSreGPbreH9l4pZ5PlzOcCId0HJ/NdClqeiSMyduVqLShKzfO92oK9GFe456F2OmOfQveTCudixIysnn73cZTHHQgXugVTjhGLfSK+OaRH0iQyzloQZJxHEaxSCa8EOM4mRS0akTTlrS68QpZiimva+FIuvHACzpF4u7mbCEqIhLdTKq6A9Bq4Y4/f/tU8OwlZ0DMTsNHnzg6wunkDpDpgijusCBL3uAexlmhyxyQsT8WgomqtmtWc7tgdKhhFsJuA/3NLVvrli1wYkDeqrmBwwE4sWHj8TyXBDQv3xoim5Xw1BGwui/c4LDtrD5T653lBi+vJJTgbG64siLfKXHNmjaDmJaX8hXIM6hy0gTcfCPU3N0Y+GEMkV3XjguNNVLNvS1BZMSHVhoXJu87Be56O/Xsb5FZ7DygWSKfvABN2v5SNCv9QGo+l1+7/PHE9jPw3QEYeebl35GH4F4rPlpGJPn28IRNh/S0gXkF7yKXUtWZsURtFA/DM3CVWc1QFwy47+pEJZWsWiondHLPGgnWzYX5d7QxSGEvQrUR3HwpB5zhujtyaexrVFUXt6VUYhe1FLGs0ZVwgF8zqSjwATvThs2EEhTxh1TwzYU2nPChFV3ROMf+bclhLfG8M1utWSks8QCNgusd+rkj9F2lk+qYTXqkeDqVHLR4OqeseLl8QcCvDGru0/vPmNGduCTGz0gF1iFuRF3yTHzz8U+oOtecQpiMgyF1MPtY/iJs7p5HUXNNBrqQqgZxTqDo2g+81Jz3As1SluX0QQrqrg7J2klPm4cjdr0jl9jt0rXb82OD+IVNbea6qq/P3LuuaXNSRUefq6FQrFe29xnXo4RxlnJ/U2BawSQquUYTYVy2cab3sXqkVOO6R1P7S9O1M+5RbBX6VTPdd/s9qPYiqHIA94jV6bFL69924wPTiv1KL7jU467MGEd6LpB251rn16xVaL6oqzIMjSrDSPL1eH42LIKR/9ncBjyRDF2LnKbvCMnzsIFoN6n1y2xwaXXAZIOcsrMTUx3mkMj3xxMnr2tGk9e1c4BPImd1IQ3aUPSGVI76zx8qMKmka5m5SDrWeQ/VXD5ITB+XmryGf9G6uwdvQUK2y3hdQ1tiQiRy2gWU6K7GFX1eOvL3PPPX+zRdDW5f3dz99ENfx0czyxMZZdsfVFx/7ioCNGj2s8omdWGWwuLU63W6Kd5OPSSBmpZQqVKvlJW09DUEvFvnisOAE8+iYJgVcVTEs3BSZLR6GHAwYO9Cuf8CbWnkJ8pykyE5Redurpx2A99+jI7HUYDRNxn527sLc1zT/DxzzhRO8mKWx5NhHMbBqBDJicLe9+yNnqcqVX/SIOImk1IIyzBysYZLtLOIrFwrsI5GGmDsuDVgv3BTSkQZxhWkI24E9T/3GB5e3Q/oPu/ChP8ZIrsp9nmYEKuIvh37bljoh6ObILyJfOZHt8OEXV2d/B5zdcXo5xiEMH5wQQZN09T9skL/3+KfFLED0j72Ewst0q67Lbvv/8RynwIa74wgYPQoy8LhzI+SOBbRKUFWBinnZDLc/gO5m+Do');
INSERT INTO "tapes" VALUES(4,3240,'eAHVWV1v47gVfe+vIDQF2qKJ15Ydx563osV2F120g84AizZOHVqibNaSqCWleAwj/73nXMm24pkJNt0t0H0JTIq8vB/nfuYQ+aaM3qrJlYq2tkzxM/qhMaG2roywF+y61HnA9t2hW/CIN3KIJzLvCm65ynhdO8+92nEnJN6ujKxtAZK6qLA9up3PpsPxaDLHwVTXGnuHqDYfa975xuS5G0RP+GaFmXiUJatkpGfaZMPxfBWb0U02zLLZCjRu03E8y+JxMpyl8XB2E8/H0+nNTWpGyXRossn4Zi7Pb7zRPxu1jauojyFYfDTeZtaQdO0bgx3zaEoKUjZ5juVqvzzppT3zdI/t0u1w5qyJQTy+HU5v8aWpk6XLsmBIhE8U+uPS1lQtLMJ3R1Pspk29x+8ouCYPA+8CTgxafQ/kG8646njlEOVuvdyucCO+4XUsw3JrKj4ST6jswhTOk2R7drWvjTw2H4opymXiSkgbhA0cywAKyrvRYVm41OTYowqefnWISl0YLKNnV3A2bNyOWIsOCyCksskCi0Vn8gUMtYh07krDbaH/ROOldg3s8Fo2nk1mSZIOdapn8/SGX70JTc6vh2hjA+BHGe6o48R5bxLB8ckcmU5qwTIPhLpJtsenZO1tQlJH2XITgiuXtdsa0fxkSINAKoL1vB1jnx+AfxwnnKN/uEZpb9R78YArVW+MSjbelTbJjVcuU1qFQue5ynJjatlYAzgBJ3Wtds5vg8ocTpZGHQE0WJSLkpR3HoCQz1oR2KC42zgFU6iVMaXSO73vPhdgdjNQvFU1tUphAJzFExtdVaY06ZXa2XqjaLKgdJkqeKQJV8qCDFgwOzKThkWJFSWijVt6JaDuVW3TPYTJtM0bfHZ4BNJRXigfN09Mn9Uh170iTBVkhtaU0clGtaGGLz/s7NZ+BZAOivRBuNoaU4VuH1HKfOSXgfqTU6WrlUltjTddAH87p1Z7iFe2T1+rDw4Uws74K9XgwENmc7MMRvtk8wD9tkQfrkSTrW5ALMMj0AIVQtWIQJVeQ/RvW+nIIdQJpZGBoPdX/CPmg8jX3TNiqQeQrnKd4Cz1AlPlsB64wBXXPqsVicN6sLlRe1grgQTYsbVQ+7N9NNCyHCIkQrP6N7At/Gn18EZ9sHVuIAQZzm25VbVTDq9BtzDcw90dr15TlPv7ByH5h5LK93tVaL81KXyvoYNLOFtEKqHUDO14NvUOYEk7nvmELvdko4DEGw3WKGcN5HXsvgMKHqpmlduwacPCgwBKBPgNYAVPqHEbdwjxfA+l4Da1cwQ72N6Gt+obBL4coPQ6g3NAAySaqAoBr+VOXlyUb96o91ub5wDq9yRF7jIr/gTjgVZnXzGtx2VBfeCV5aM1O1GJTaERW++vi3VRv1XfC6C2Zi/IDIKNVsPiQdBwjWR1wfWKHmCLyvnalmu86mqEzHKt4MzJxiTIsWsFmkFe3OqqNPW1rRKI6na0Gh26tWuack2l/EWOqZXXFg7LHfoKLNL6GHbg0f90LsBspQob+NpA/fbbWpXGpEG1r8DTNxZuRnSlrd8Aiengd4RrCYX665PJOl66NfQOkMM2pforz/WUsIKTM3LA5zvbt158vWpovVYkqB8SCRyB+AZ5MRiCiFRtAjcgpERuUWxLcaWT7YARHkEEMGZU5arQpc2QD7hxYGraOIZsifje5AheTMaytOUS7pQwFclaUpyVtHZ3/9RPVJVDeAgkf0pRzN/cOGef20k8npj5TGfmdjKfZfzayz4SViSokoFDlGgWOxG3W8qwfsHkQMpkXC4gZm9eeXzJYPmKO3DCNj9+kaNzxhae5AJFNywopIigJN+BDmyWATOoNdQHoNAUFWJ4pZFAeKmNb+2BLpMRbIIyaqvSHlGFAV/Y1ynCNooanb9DgDFwGLHNMftW/c0DLtet1Bdsva+1x8viz1qtvUZGQagSLgG0BohHBOwlFHKCouo7U66F4mgYs/it95UULcA3XDR6oolY5VrfIqplgHXD8aSTGIyTJ2vmTqrMH2t8Hn+tNQv3SDZ/7BNd3fvC8QvjywUIeaHlv0tUQsD7yNyYG/HMX5Q9IdOprj5AvEy3dSMrtwthCW3kX49ikRWOU2hdPLBfC3RsaYuGHQ9vHrFggbq18f8dbDxq71dZta1eXobBhV27K58K+zUqHUkpKBukQmFxCO9BpGbdA4O3xaCYnVlshbKRHn8KBb8414YS0L123c6F7d/lGgXoWexyr3IjdUqig/Sy/dgRS+Ff2PIcTXqgeDmUnLh4OabsdM4m5QUPfpZQpOJ8+fwFMtobnwLjjwgFTPoeqVnKV1j8l+3/5F5U89yE89vRTfwaswmdL1pNumG0y0UF4DyL1W2fjJfCZS1wLkT7ppPd58XD2Xa9K5/argvXcgb1ti0BxUZ64fDTI3fX3h+eZdHp53IoGOul7WPElTruwu3+xj6XNSRKSdS3XqKNiN631RdSNZ75YmiHb74qXItwX7StlMnLrizum+q41Tfu2VbPr31qrndtq9QrsBGDhGQitTEnAWvnUPs36H09S3j0TWjl0Uj8dHt+1i1G03aocRnbYE8kRZniLBbvGfqPKfAY7bDVDRL7aXb0qdQjZXstHTuMKzUeDm9nsl9VHEXotjkYckukziy7N9SGrEL6z58yMFnicEnMc87zEbK5fUR3x0sX6Psa+kXpLg++BQiPEa8taHONF2WoASZa0iDRx6WAv6eZf90tFrvB26+u73//6z6PRxWxYHxWW74QUZ41KhexBWRODUs3OKVwp4HZano7HkOlyWx0M4zHMXnptSxo3ALGAqIoj6EEfkQ6BFTyKKJ5VkZd/XFm7Vy+TDC3kiHaoRvRcmMZL4d9UbOmbGdvIHP6zTSm/bopOOriaxwEIii3c8APGOBJ477TjAMEvVZ7g045kkFgF3cwPIUeT0749HRPdWJgg2HDEjkLMziS7rGKz81JUEAHXct5encc6km4Rjdy/hJLgYf+PT/vTeIh6v3ejPM5M3jpZJBXyXa22WQeZyM9TqZxNpll6fTCZrBN3YjuqCUOE0RPFcR61NKxAsjtb4yKwQ/9ivoQ7dJS6qxeThKOAxekiePN01wNiR81ABwCQxwcbaGDXgpE2KSzscIcU/5DgJF9Xy0vABV6aYWA1RfR56TAKBiT4E4MnBphSTHkwv9ajg5sZ4MMTYL/LxgMn7P5PJ5fTp1f4USE+/+76J/1JczVK+Lw5/Wi/wCzI7bm');
INSERT INTO "tapes" VALUES(5,1896,'eAHVWEtz2zYQvvdXYDid6YxrK3zJonztTE6ZNtP0FroKSIISapJgQNCKqtF/77dLPSg5ceOmlxwsCwvsYne/xT609WzfeHdiei28B90U+Oo1xulceaB0etnIqgPx/Xa/oAO5aUq9XOQr2Sz5XGlNTRut1TUTnKFlZo0sctk5kuWw1TlZt9gJZvPk1o+CeI6NQjoJ2tZ7UBu+yqtNoapJbyviGxaNhOD7HdaadSyTLC5UUIazKItkOJtFU1VOI79MwiSOiiIucznPs6wMymQu/SwMQn8+D/0iDJNIJj5rtLJK/m/SVqYl7X2o+KisLrUi0c72ChT1qBqHZdNXFZbZZmFaZaUzFsQSLla7e9Abs8b65J3JNIjimLDpXb4wZdkpkkJ31PLTQjuSoU1DFwe3oBa92+C715m+6ibWdDgx6XKrMzXhPZwx7YFl61VmuXjIwBFOiR3LbvGgWrokjMnbtaqNJZHD2WzjFF829xmLZoFYgLkdq4FjbAv4VrJbMHIH2u6HrccgUpiYNVg4wFZmTeHnkWOIUOglooQosziMYjVPZKlm8Twpadeqrq9od+uVulIL2baKY3br5ZICi8mD5Hylaoorkky6MgPUWjH71x9fKJm/hKfSrP8zGp0cwToxA5muCCgGhyx5AzlCitJUBTAUf6yUUHXrNqKVbiWIqRMOxOEAfZdObEwvVuCYkLdaafFqEAGE2NaTRaEJeVm9tRR9TjOUB8TaMXELZjdYfaHWOyctbl5rKCHF0srGqWKvxLXo+hxk2n7QrxBNk7ogTRCsb1SzZImBH8YguU2ryMzOWd0svR1BZNXHXlt+N+8HBe5HJ032l8odTh7RrJBeXoAmHX8pmrV5JDWfQfMsvvYJ5ZnjF+AzA4y88PLvSExwr1OfnKAg+f7whE3HfLWFeaUcXi7lrgtjKbRRS6zMEavCGYEyYRH7XDZq3ei6p+pCnIeo0Yi6pbL/LWwsctqLUO2UtP+WAy5w3bM8NfY1iiy/20o3av9q6cWKztSKAb8WuqGHD9iFsSJTjaIXf0wF393ThhM+9mpfRS6wf1tJWEtxPpjdbESlHMUB+gZuJca5I/S59OnmlE1GQfF8Kjlq8XxOWcvq4QUPfm1RhJ8/fxEZA8fTwPgFqcAx4la1lczVd//+CVV2zTmE81kwDV8CG8v5ImrcZaANqVsEzhkUQ/+Bm7rLXqB70FW1eNSK2q1jsmbqefNwwm7E8hS7fbrmMz91eL8IxT7nNuvbM/e+a9qeVdHbz9VQKDYq24eM61HCuHh2vzWItFJoVHKDJsJytmHTx1h9oVRD3BdT+0vT9dDXQ+Ihs59V+QYNrF20fYZ256wHO5DAeAT3hNU521Pr3w4ChWnEr3QDpx4WmQuJ9Fwi7S6NKa5F36D5oq7KCjSqAhPKt+P52WcR3PqfzW3AE8mQW+Q0fUdIHhx1yHYg7Qe3cZkNnlodCN0hp+ztxJCHwSTy/VnC9LYVNIhdswN8IrHVpbZoQ9EbUjkaX3+swKSSaXXOL+lU5z1Uc/2oMY481eQ1/IvWnS+8QxCKfcYbGtoKAyMFp1tBiUE0RIzjkoN/5Jk/36fpenL36ub+5x/HOh5cRA3jWW/5TEbZjQcV7s+5IkBCd5hVtik/sxQWp96o001xd+ohCbS0hUqVepWutaPVFPDu2BXHASfOomCal3FUxlmYlDntHgcczNv7pzy+gY50+m/KcsGcS6EpeNJcDCPgcawOIz9JpvF0urt/Ys9+aPp6i8hbg7E3IvTD25sgvIl84Ud307m4ujr7NeDqStCPAYgYjPvIrWma8lxP/+/wkQKq9DTg0+L6RKFsQCv8pfc78WE85X9I0yb1LnyYhHIez4pZGKjbmQqSMx96a4sgP5tFdv8AKxdqLw==');
CREATE TABLE transcripts (run INTEGER PRIMARY KEY, messages TEXT NOT NULL);
INSERT INTO "transcripts" VALUES(2,'[{"role":"user","content":"Hello."},{"role":"assistant","content":"A scripted answer."}]');
INSERT INTO "transcripts" VALUES(4,'[{"role":"user","content":"Hello."},{"role":"assistant","content":"","tool_calls":[{"id":"call_2_0","call_id":"call_2_0","response_item_id":"fc_2_0","type":"function","function":{"name":"nostr_publish","arguments":"{\"text\": \"This one waits for a yes.\"}"}}]},{"role":"tool","content":"{\"status\":\"waiting for approval\",\"approval\":1,\"note\":\"This call waits for the operator''s approval. Do not repeat it: the result will come as a signal.\"}","name":"nostr_publish","tool_call_id":"call_2_0"},{"role":"assistant","content":"{\"status\":\"waiting for approval\",\"approval\":1,\"note\":\"This call waits for the operator''s approval. Do not repeat it: the result will come as a signal.\"}"}]');
CREATE INDEX signals_by_thread ON signals (thread);
CREATE INDEX signals_by_type ON signals (type);
CREATE INDEX deliveries_by_sender ON deliveries (soul, principal);
CREATE INDEX deliveries_by_seq ON deliveries (seq);
CREATE INDEX runs_by_soul ON runs (soul);
CREATE INDEX runs_by_start ON runs (started);
CREATE INDEX open_runs ON runs (id) WHERE outcome IS NULL;
CREATE INDEX conversations_by_age ON conversations (updated);
CREATE UNIQUE INDEX open_alerts ON alerts (cause) WHERE cleared IS NULL
        ;
CREATE INDEX audit_by_soul ON audit (soul)
        ;
CREATE INDEX approvals_by_state ON approvals (state, soul)
        ;
CREATE INDEX grants_by_holder ON grants (holder, cap)
        ;
CREATE INDEX letters_by_peer ON letters (peer, seq);
CREATE INDEX outbox_by_slot ON outbox (slot);
CREATE INDEX tape_sizes ON tapes (size);
CREATE INDEX sessions_by_age ON sessions (updated);
CREATE INDEX open_sessions ON sessions (updated) WHERE state = 'open'
        ;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('grants',9);
INSERT INTO "sqlite_sequence" VALUES('audit',26);
INSERT INTO "sqlite_sequence" VALUES('signals',12);
INSERT INTO "sqlite_sequence" VALUES('runs',5);
INSERT INTO "sqlite_sequence" VALUES('approvals',1);
COMMIT;
