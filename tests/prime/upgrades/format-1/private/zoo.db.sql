PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE alerts (
            id INTEGER PRIMARY KEY AUTOINCREMENT, cause TEXT NOT NULL, soul TEXT, text TEXT NOT NULL,
            fault INTEGER NOT NULL, since REAL NOT NULL, expires REAL, cleared REAL);
CREATE TABLE approvals (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, cap TEXT NOT NULL, method TEXT NOT NULL,
            arguments TEXT NOT NULL, run INTEGER NOT NULL, thread TEXT NOT NULL, hops INTEGER NOT NULL,
            origin TEXT NOT NULL, helper TEXT NOT NULL, asked REAL NOT NULL, expires REAL NOT NULL,
            state TEXT NOT NULL, decided REAL, result TEXT);
CREATE TABLE audit (
            id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, soul TEXT NOT NULL, event TEXT NOT NULL,
            cap TEXT NOT NULL, method TEXT NOT NULL, detail TEXT NOT NULL, run INTEGER, hash TEXT NOT NULL);
INSERT INTO "audit" VALUES(1,1.79819733207783055304e+09,'scribe','granted','files','','grant 1 from zoo.toml: {"wiki":"rw"}',NULL,'2ae94e526be3e4d8febeb5b268d84053f539ed42332496485a9039f85b70a02e');
INSERT INTO "audit" VALUES(2,1.79819733207819294927e+09,'scribe','granted','model','','grant 2 from zoo.toml: true',NULL,'9184b1c775772af53a9813eb0cfdf5e127ed75904eab49dc6f04bb5f739c5131');
INSERT INTO "audit" VALUES(3,1.79819733207838892939e+09,'scribe','granted','skills','','grant 3 from zoo.toml: true',NULL,'180ebb62ceae9916d568ea011ad626a948913ea43da2677a2cee3b9df7b6d162');
INSERT INTO "audit" VALUES(4,1.79819733207856082913e+09,'clerk','granted','model','','grant 4 from zoo.toml: true',NULL,'309ae5fba2e493bd4f61071bcbf9019e94adcd86c49037ff1c507112ccb15365');
INSERT INTO "audit" VALUES(5,1.79819733207874488827e+09,'clerk','granted','skills','','grant 5 from zoo.toml: true',NULL,'4705a509091e9d35c7bb0b4f92088af365a2d68f3040223b524680290e6c19b8');
INSERT INTO "audit" VALUES(6,1.79819733207896161075e+09,'local','granted','ask','','grant 6 from zoo.toml: ["*"]',NULL,'eb1896597c69deb1762a5dac9dfe281033806921b9e85b88fbcc7385d0e03a56');
INSERT INTO "audit" VALUES(7,1.79819733572424912456e+09,'scribe','call','files','file_load','{"path":"wiki/log.md"}',1,'3efbd54909629744bbb25065db5af3ea6bbfba0ab99abe7121c9bbd7f510138f');
INSERT INTO "audit" VALUES(8,1.79819733572701668739e+09,'scribe','call','files','file_walk','{"path":"wiki/log.md","skip":0,"limit":5000}',1,'c041c414f463d59c2a0b3156ae5e248fd5f6c82c816d6fd2989a45d05c8505c3');
INSERT INTO "audit" VALUES(9,1.79819733573078393935e+09,'scribe','call','files','file_write','{"path":"wiki/log.md"}',1,'dc74ab1adc1044b21ce892c1d86c5db0e03c7a427b5b7630a99477d71c0ebc56');
INSERT INTO "audit" VALUES(10,1.79819733573787665366e+09,'scribe','call','files','file_walk','{"path":"wiki","skip":0,"limit":5000}',1,'4fcece1ec4cb605849d4d77efe5fed6a4c6d4a12be742e5ac4ba824c355ae295');
INSERT INTO "audit" VALUES(11,1.79819733574568223948e+09,'scribe','call','files','file_load_each','{"paths":["wiki/log.md"]}',1,'3879ed0f8f48ef75ae66fefb29b6dc5f34ac5b1f51e32bb11f34fee2af3b5756');
INSERT INTO "audit" VALUES(12,1.7981973357525107861e+09,'scribe','call','files','file_write','{"path":"wiki/index.md"}',1,'b7ae34563d4177ffa3294253062494c51549d0a3bcd5c48aeb47c8e95cb3852f');
INSERT INTO "audit" VALUES(13,1.79819733813402581222e+09,'scribe','call','model','model_complete','{}',2,'e85092260de6193fee175d45473a35bde8ce78e23ba160acaa8369c81b7a5a5a');
INSERT INTO "audit" VALUES(14,1.79819734092495560643e+09,'scribe','granted','web','','grant 7 from operator: ["example.org"] 3 uses',NULL,'6679ffc46b8c6d4e2ad48ed31e703f9be41226996039c9f331976c86b60193a8');
INSERT INTO "audit" VALUES(15,1.79819734094162487982e+09,'clerk','granted','web','','grant 8 from operator: ["example.org"] 3 uses',NULL,'a70e951f16414d18ce77d449ce51ddd7a7359db4b86521eff54d99a352cc663d');
INSERT INTO "audit" VALUES(16,1.79819734095759463311e+09,'scribe','revoked','web','','grant 7 from operator: ["example.org"] 3 uses',NULL,'dd02a28ee34a9795b51f45c8715d4fcbdf5ab9b48eadcea77e1b49f2e1dc8f26');
INSERT INTO "audit" VALUES(17,1.79819734240084695819e+09,'scribe','call','files','file_load','{"path":"wiki/log.md"}',3,'1c159b8e5a15ba8813174db3ba29fd762a7ef9462869cc883077b33c5e0dbb06');
INSERT INTO "audit" VALUES(18,1.79819734241056036943e+09,'scribe','call','files','file_append','{"path":"wiki/log.md"}',3,'a4e96bca6ab3899546cc1477ed5b30639362679d8f3dea761dfb29182d09614c');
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
INSERT INTO "conversations" VALUES('scribe','5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d',1.79819733843219780916e+09,'[{"role":"user","content":"Hello."},{"role":"assistant","content":"A scripted answer."}]');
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
INSERT INTO "duty_memory" VALUES('scribe','{}');
CREATE TABLE exports (grant_id INTEGER PRIMARY KEY, nonce BLOB NOT NULL);
CREATE TABLE facts (fact TEXT PRIMARY KEY, author TEXT NOT NULL);
CREATE TABLE failed_turns (soul TEXT PRIMARY KEY, in_a_row INTEGER NOT NULL);
CREATE TABLE formats (part TEXT PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO "formats" VALUES('bus',1);
INSERT INTO "formats" VALUES('runs',1);
INSERT INTO "formats" VALUES('alerts',1);
INSERT INTO "formats" VALUES('audit',1);
INSERT INTO "formats" VALUES('approvals',1);
INSERT INTO "formats" VALUES('grants',1);
INSERT INTO "formats" VALUES('fleet',1);
INSERT INTO "formats" VALUES('link',1);
INSERT INTO "formats" VALUES('carriage',1);
INSERT INTO "formats" VALUES('spending',1);
INSERT INTO "formats" VALUES('mirror',1);
INSERT INTO "formats" VALUES('exports',1);
INSERT INTO "formats" VALUES('gateway',1);
INSERT INTO "formats" VALUES('links',1);
INSERT INTO "formats" VALUES('outbox',1);
INSERT INTO "formats" VALUES('mcp',1);
INSERT INTO "formats" VALUES('messenger',1);
INSERT INTO "formats" VALUES('operator_dms',1);
INSERT INTO "formats" VALUES('replay',1);
INSERT INTO "formats" VALUES('turns',1);
INSERT INTO "formats" VALUES('sessions',1);
INSERT INTO "formats" VALUES('scheduler',1);
INSERT INTO "formats" VALUES('space',1);
CREATE TABLE grants (
            id INTEGER PRIMARY KEY AUTOINCREMENT, holder TEXT NOT NULL, cap TEXT NOT NULL, scope TEXT NOT NULL,
            giver TEXT NOT NULL, parent INTEGER, limits TEXT NOT NULL, preapproved INTEGER NOT NULL,
            used INTEGER NOT NULL DEFAULT 0, recent TEXT NOT NULL DEFAULT '[]', changed REAL NOT NULL, ended TEXT);
INSERT INTO "grants" VALUES(1,'scribe','files','{"wiki":"rw"}','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79819733207770705222e+09,NULL);
INSERT INTO "grants" VALUES(2,'scribe','model','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79819733207814502718e+09,NULL);
INSERT INTO "grants" VALUES(3,'scribe','skills','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79819733207835078239e+09,NULL);
INSERT INTO "grants" VALUES(4,'clerk','model','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79819733207852292065e+09,NULL);
INSERT INTO "grants" VALUES(5,'clerk','skills','true','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.79819733207870340345e+09,NULL);
INSERT INTO "grants" VALUES(6,'local','ask','["*"]','zoo.toml',NULL,'[null,null,null,null]',0,0,'[]',1.7981973320789165497e+09,NULL);
INSERT INTO "grants" VALUES(7,'scribe','web','["example.org"]','operator',NULL,'[null,3,null,null]',0,0,'[]',1.79819734095747399329e+09,'revoked');
INSERT INTO "grants" VALUES(8,'clerk','web','["example.org"]','operator',NULL,'[null,3,null,null]',0,0,'[]',1.79819734094154667861e+09,NULL);
CREATE TABLE holds (soul TEXT NOT NULL, hold TEXT NOT NULL, PRIMARY KEY (soul, hold));
INSERT INTO "holds" VALUES('clerk','stopped');
CREATE TABLE jobs (
            soul TEXT NOT NULL, job TEXT NOT NULL, schedule TEXT NOT NULL, last REAL NOT NULL, signal TEXT,
            PRIMARY KEY (soul, job));
INSERT INTO "jobs" VALUES('scribe','duty','never',1798197332.0,'92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9');
INSERT INTO "jobs" VALUES('clerk','duty','never',1798197332.0,NULL);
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
INSERT INTO "mirrored" VALUES(8);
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
INSERT INTO "runs" VALUES(1,'scribe','schedule','duty','92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9','92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9',1,0,1.7981973356743309498e+09,1.79819733576713848112e+09,'ok','Indexed 1 page; 0 broken links.',NULL,0,'["wiki/log.md","wiki/index.md"]');
INSERT INTO "runs" VALUES(2,'scribe','operator','question','5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d','5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d',1,0,1.79819733797295594219e+09,1.79819733843206739426e+09,'ok','A scripted answer.',NULL,420,'[]');
INSERT INTO "runs" VALUES(3,'scribe','signal','notice','972228b3a93a38e5541c06591bd8cf4052f37110ac9d9996cad874311aad96f4','972228b3a93a38e5541c06591bd8cf4052f37110ac9d9996cad874311aad96f4',1,0,1.79819734232926845551e+09,1.7981973424245917797e+09,'ok','Logged 1.',NULL,0,'["wiki/log.md"]');
CREATE TABLE sessions (
            soul TEXT NOT NULL, thread TEXT NOT NULL, state TEXT NOT NULL, updated REAL NOT NULL,
            PRIMARY KEY (soul, thread));
INSERT INTO "sessions" VALUES('scribe','5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d','resolved',1.79819733843652510649e+09);
CREATE TABLE signals (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, type TEXT NOT NULL,
            sender TEXT NOT NULL, recipient TEXT NOT NULL, timestamp INTEGER NOT NULL, data TEXT NOT NULL,
            event TEXT, principal TEXT NOT NULL, origin TEXT NOT NULL, thread TEXT NOT NULL,
            hops INTEGER NOT NULL, received REAL NOT NULL);
INSERT INTO "signals" VALUES(1,'92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9','request','prime','scribe',1798197332,'{"duty":true,"first":true}','{"id":"92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798197332,"kind":7420,"tags":[["t","request"],["from","prime"],["to","scribe"],["salt","e4610f61566c735a"]],"content":"{\"duty\":true,\"first\":true}","sig":"7cc7a46567d3e55b938ac9d4e6ef9e402e71049badbf1ae582f0bd349a8735755f4e7e3c317581b85a8a4ebe681a8fce8d83f4b4a422936f3c45388caed9a0a3"}','prime','','92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9',0,1.79819733213173174862e+09);
INSERT INTO "signals" VALUES(2,'f78a0bc171cb3e9d5fc3ce07dcfb2db1296a288f05210e7ac1fb9667be6eb79e','response','scribe','prime',1798197335,'{"text":"Indexed 1 page; 0 broken links.","run":1,"outcome":"ok","in_reply_to":"92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9"}','{"id":"f78a0bc171cb3e9d5fc3ce07dcfb2db1296a288f05210e7ac1fb9667be6eb79e","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798197335,"kind":7420,"tags":[["t","response"],["from","scribe"],["to","prime"],["salt","967d03378c070b52"]],"content":"{\"text\":\"Indexed 1 page; 0 broken links.\",\"run\":1,\"outcome\":\"ok\",\"in_reply_to\":\"92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9\"}","sig":"b018be334addaa0dd44b10b058d5d348ea2cadf06f8d17ca43f516ae87a74e37faf0fc790fdf0d54d7ec9cc62981206ef765ba51f0c58d51cd98b4aca33c8b98"}','scribe','','92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9',1,1.79819733576791095739e+09);
INSERT INTO "signals" VALUES(3,'c7721eb6ea6ebea14030bb9a90e0a972a673c10d2cbcaef1a065753c4e67c30d','task_complete','scribe','broadcast',1798197335,'{"run":1,"outcome":"ok"}','{"id":"c7721eb6ea6ebea14030bb9a90e0a972a673c10d2cbcaef1a065753c4e67c30d","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798197335,"kind":7420,"tags":[["t","task_complete"],["from","scribe"],["to","broadcast"],["salt","eff36dd3d9e675b2"]],"content":"{\"run\":1,\"outcome\":\"ok\"}","sig":"b3fdc857086d394168febb5ab83f20435ff7ab72cb7239e43229481ec822bc25c9523584846608f6501b4bcc1e7de1e0c5fca7012d4130f098eabf2aad59754f"}','scribe','','92d35836e92e90afde3bdd30ca05716a6eea8708f4544e5871fd1a89ba8ebbf9',1,1.79819733576828980452e+09);
INSERT INTO "signals" VALUES(4,'5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d','request','operator','scribe',1798197337,'{"text":"Hello."}','{"id":"5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798197337,"kind":7420,"tags":[["t","request"],["from","operator"],["to","scribe"],["salt","33bbf01ab0ebc94a"]],"content":"{\"text\":\"Hello.\"}","sig":"f6fc3745686a87555be417ef00a70bc2e6beff03fa4c939f6cc82debb80af11be1c5838745dcca55e9ce3a359607cc8fdd36f42d799b2d7475416d1d7efeffdd"}','operator','','5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d',0,1.79819733797065854077e+09);
INSERT INTO "signals" VALUES(5,'844ac229ba3471e9989fd100193cb26a5c9ba090be23e546d1d1a299bf24ceb4','response','scribe','operator',1798197338,'{"text":"A scripted answer.","run":2,"outcome":"ok","in_reply_to":"5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d"}','{"id":"844ac229ba3471e9989fd100193cb26a5c9ba090be23e546d1d1a299bf24ceb4","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798197338,"kind":7420,"tags":[["t","response"],["from","scribe"],["to","operator"],["salt","88cb54b275bfdd5f"]],"content":"{\"text\":\"A scripted answer.\",\"run\":2,\"outcome\":\"ok\",\"in_reply_to\":\"5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d\"}","sig":"fb5338d0ad5650b9b0b7f39bd7ab08a589f4712c9dbf4c67d6126c5607909adc51add33e08408ed3c500b6de683e82ddaecc57de44793a03a49f0dd9a85890dc"}','scribe','','5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d',1,1.79819733843260192874e+09);
INSERT INTO "signals" VALUES(6,'a2b7995fa25d305ea154ec9d7da4a8fb9cb6615f7d81de88d8c8de20cc53d05a','task_complete','scribe','broadcast',1798197338,'{"run":2,"outcome":"ok"}','{"id":"a2b7995fa25d305ea154ec9d7da4a8fb9cb6615f7d81de88d8c8de20cc53d05a","pubkey":"e493dbf1c10d80f3581e4904930b1404cc6c13900ee0758474fa94abe8c4cd13","created_at":1798197338,"kind":7420,"tags":[["t","task_complete"],["from","scribe"],["to","broadcast"],["salt","325e49112ba6aecc"]],"content":"{\"run\":2,\"outcome\":\"ok\"}","sig":"7cc8c101919e38177565e0053b7120609a715fade09ab6ccf2feae08f5917d4c9cb11e6c7e23bfdea9dd6fb62dc80cc8c37505da39381d79b2085cacfb1ddd0e"}','scribe','','5fbbdca3aa6574e3b9bd1851b080aac7b8caac14e351cdebc5c75a13d4f0952d',1,1798197338.43291);
INSERT INTO "signals" VALUES(7,'3177a7955705e140476e8bedea031f8ac28c73075ff8d99f8182006022386419','request','operator','clerk',1798197340,'{"text":"This one waits."}','{"id":"3177a7955705e140476e8bedea031f8ac28c73075ff8d99f8182006022386419","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798197340,"kind":7420,"tags":[["t","request"],["from","operator"],["to","clerk"],["salt","3342b42fce951917"]],"content":"{\"text\":\"This one waits.\"}","sig":"d0f4ab4f7438c115616444e7dc9c57db006d1494aaa8dd9f128b779e0bf126daed68915f3f5535f5ab9d7d1334fe22ab25a298dcf0aa0829e6a84ec1a5ccffad"}','operator','','3177a7955705e140476e8bedea031f8ac28c73075ff8d99f8182006022386419',0,1.79819734090383744236e+09);
INSERT INTO "signals" VALUES(8,'972228b3a93a38e5541c06591bd8cf4052f37110ac9d9996cad874311aad96f4','config_change','prime','broadcast',1798197342,'{"keys":["model.url","model.name"]}','{"id":"972228b3a93a38e5541c06591bd8cf4052f37110ac9d9996cad874311aad96f4","pubkey":"f9308a019258c31049344f85f89d5229b531c845836f99b08601f113bce036f9","created_at":1798197342,"kind":7420,"tags":[["t","config_change"],["from","prime"],["to","broadcast"],["salt","a6db45a7843cc0d5"]],"content":"{\"keys\":[\"model.url\",\"model.name\"]}","sig":"d650e6df95f421ba70c8c829188c4d006916620335cd750986c8e1e53a300ad84f40c9f642da01cccd8eca99b8fb065992efd5bb9c013a1a21698a8aa6563205"}','prime','','972228b3a93a38e5541c06591bd8cf4052f37110ac9d9996cad874311aad96f4',0,1.79819734232657647129e+09);
CREATE TABLE slots (
            soul TEXT NOT NULL, job TEXT NOT NULL, slot REAL NOT NULL, missed INTEGER NOT NULL,
            PRIMARY KEY (soul, job, slot)) WITHOUT ROWID
        ;
CREATE TABLE spending (
            day TEXT NOT NULL, soul TEXT NOT NULL, tokens INTEGER NOT NULL, charged INTEGER NOT NULL,
            cost REAL NOT NULL, PRIMARY KEY (day, soul)) WITHOUT ROWID
        ;
INSERT INTO "spending" VALUES('2026-12-25','scribe',420,458,0.0);
CREATE TABLE tapes (run INTEGER PRIMARY KEY, size INTEGER NOT NULL, tape TEXT NOT NULL);
INSERT INTO "tapes" VALUES(1,1700,'eAHVV89v6zYMvu+v0NzLBrR5/pnYD8MuwwYM6KHYG7BDUuTJNh1rsS1PUppmQf73kVKSOsmW1w7vUiCHiKYokt9Hitp6atV5H1lwy7yl6Er865Urs/FwrcWi441G0XS7X9BnBX+tQBvSqJRsSdQr0QIJjKSlLpTI3Rrl2vC2R3EwydIgm0RRiIolNxxlW3fYR2bUCsigUGjZLXe4FtahLCyjJI3GkIWQ+bwqIcrLMvIL7ieTYMzHADyd+GkVJ3EMSToJqjLgaZbzFPK8yqxntQL+1azVsqe8+OjiEyhRCSDT+yDgCToKols1DSrkm7nsQXEj1SGyRxR3co3LY1KS0XiS+sEYv6xMMZdVpYGM0BEtf54LQyaE7Ohcq2ZhomzLVaNHSmrUGLnUjw4Qyv6wZes1cjFf5rg7TOgUXOr5Eno6JIwp2S20Um1wubWp7+aF7DA6bY9FcYVkIJBqruetLKFBGYW8+2brdRwJQEyQa9xh2VPLNTHLozSQoBQLog1KJnEYxZClvIJJnKUVfVWgVw193SIJGpjzvgdLx61XcKKPFTvLRQ0tsYcsk6t2A3pV2+2vV58DL96ypxHW/ysevSTC+mQ3UOhAuFgsKJJ7tMM4q2RTImTs9xoYtL3ZsJ6bmtEmzQwKnQL954Zt5IrVuGNE2eq5woQj4MSGrcfLUhDQvHlQxDUjgD4cAOuHwi1uNi7qM7c+Ga7w5LVAJzhbKN4ZKPdO3DK9KlBMn5fiA5Jn1JbkCXLzHrqFtRj4YYwis+ktF7RRolt4O4KImoZQtkqmzoHHgabM/4TCoOYRzUbaYr2S6hPwSf2taLbyidx87RH79nFF/Qx8uwGDPMvyb9iGML0Gng0jkrw/PDGmY3vCBg4Vd5VLreosWKJ2USNZC+QqM5LhZaCQ+/b2aEUn2hVdILTzwBqBrFuA+n+0UdjC3oSqBq6+1APOcN1vuQz2F7w/bd02ooN91VLFMi1bsIDfMtFR4SPsTCqWQwdU8cdW8O5KG5OAw4C7NM6xf2g4Rks8d2F3G9aAIR4UXNvpYNg7Qt/edKJ76SYDUlxvJUcvrveUNW+Wbyj4tcI797r+GTPcjkti/IStwFjEFfQNL+Dd1z+halNzCmE2CRKa7g61/EXYrJ3/RM0OGTiFtD0S5wQKN37gSfpkFtgNRxF3A9M9QnqHaWQ7s9fPDL2feYO7bObtSO9lSMnKKi/jNInDOBhXYIfI45BiL5/B2GPPsvx63Vm3eLheip7cQN7PvEa0wtAq8X3/zJM4j4KkqOKoivMwrQry8+jJ9PEi5iMNXxE0nU0guHzcsHu5mM06/P1BM4cdQhoAw3C6YpoLvLmwx5WywzmQphecY+zIPmI/c9UIrG2cTHCG4Aqo1X3GOeHD55GzeJHhqAjLPI7LPIQ0CpPoJC5vrSTWzAAh7zJQKuirCZ/h5zdk2ocyL0N8UmRhkoz9yYlH+AjaT05D3tjzxd/EzjRBX5CZ9jkwd4P64c2TTKIgyhKc8HeXgL1ML/8SjCZopmdcfTyjSAB5Ok7HRe6HPj5+/FPHPYdr95VRRXveZTCvYR9elPCMA6SDZ8i/X+mL48sP397dsU/2KckUWLM4fRItcS5u5FqP2N3dj0735oY9cHxeuNUdmyKPH79zU+r3l+a0wfcbq0HB0cZ5+ad+nvEwK4oQAP8mJxkdkvMQi7f7B3BN3vc=');
INSERT INTO "tapes" VALUES(2,2644,'eAHVWFuP2zYWft9fQSgP7QIzru2xYztvRYttixa7QROg2I0Dm5Ioi2uKVElqHMOY/97vHMqXcZrZzrYveZmxqHM/37lQh8x3Nnslxjci22pb4mf2a6dC1M5mOAt6Y6UJOH536B+IxCsmIorKu4aOXKu8jM7TWXR0Egqvc8XPuoFI2bQ4Hs0W89Fidnc3A2Epo8TZIYvqQySe75UxbpA94J1mY6ZVnpeFvJPy5XQ2UXf5Ii9H8+koH86HUhazfF7g3whvpqOiVHkxLWZTOborJ9VwMR2XrL72Sv5l0mrXUjyGMPFeeV1pRaKj7xRO1L2y5IjtjMFjvl+d4pJoHt7j2LodaM6RGCxms+lsgTddLFauqoIiIaSikR9WOlJokRHSO3qJ07KLe/zOgutMGHgXQDFI8R7wO9C49shyyIzbrLY5OMZTYsdjWG1VS0rGEwp2oxrnSeSBQ29XhbPwLrBaHFcAAflXy7BqXKkMzsjlh78dMisbhcfsEQtoQ+12hK3ssAQiWl0s8bDsU7xEYpaZNM4qOmb5D5SsUm+AFWKr7uaTeVGUQ1nK+aKc0luvQmfo7SGrdQDcyOZ3FNPCea8Kxu0p/JUsImOXCELsiu1RFT97XZCoo29GheDsKrqt4khPhpQAeEXgPB+PcU4vgHeQE3yzf7tOSK/EG0b8jYi1EkXtndWFUV64SkgRGmmMqIxSkQ82AEoApYxi5/w2iMqB0ipxBMxgaZeWJO88AMCvpSAgQ+KudgKpELlSVsid3PevGxhbDwRxtV0UJRIAWqioZdsqq8obsdOxFpSyIKQtBSpQhRuhIQYmqB0ZU4alxRN5RDlO8iyg7UXU5R7OVFKbDq8dlMA78hfBB+fJ6HM4mN0LgqWAz4iaULKoRWotpHm901v9FUA5aMo1W7VVqg39ObqS+kBvBuJbJ6yLQpU6QqcLsG/nRL6HezapvhVvHSSEnfI3ogPButJGrYKSvqjXiG8Sur7hSKbYQFgFJYgCBYRCww61cgPXf0jekYUIJ4JGBgS5v6E/nD64fNur4UytIbo1sgAtxQWpMsgerACLS2qlIOHIHnKuxB7ZKuABTnRkad/pe4UoMxFBInT5f4Fttk+K9QvxVkej4AQZbLTdiuiEgzbEFolbv3tHrLfkyvv3axb5taXg+71opN+qErXXUYFz+1pmoiCvqZVDbekdwFL2NpMKafdkRgOPawnTyM8I5PXmvgYK1m2XGx3q1BbWDCh24AvACpUQwQ0egrjZIyjgpugcwQ6zt+GV+B6NzgCUXlYoDkSAhBaiRYNL1rHGpX3xQrzZamMA1F9IFFlXaa4nJA+y+vxyaj2YGfWBWFb3Wu04JLpERHTc3zabJr4SvzCgtmrPyAyMjRRhriBEOGI4XVmdUwXopnU+aruBVhfRMu1GoJiLWhWYqRsBmYE1bmVrVbzVbQFX3Y6yRgWd8lqW9ExB+ZHJRO6lRsHSCdUKMpJqDCeo6P84F5A2K0KNWhuIL3+IwipVBpG0oNJrjTIjdJWpboDEcvB3gqtFQP3tKWW9Lf0z4g6QIzdW/JPoLoKQo8ipc6DmkYkLnT3rk0pTwd/mHSU6eY9MwXlGLoqjw8gMivBGBugCFUPo4xBxDpLyXBbbAQ0D9BsgnhowPTXS6gqjgw54itWOujsPB68M+hzNaX7UdoXKK2hq8TNPP63SqHi4nGmtQycJJP40zWi008F5UM0m47uJWsxlpWaTxbyitxeDijsQ918y4JAVkvagjI6TZACloTlCkmn8MgPae/1M8hX11WfwoF7TKP2kRefhzjYxA7muaNfg/YI8+QlykLMK8MIaIt4CsKpp0e5biVlDTKkVJoJ+6BEuGZAUrVZ6NCCaDWy+LNHhse9I8xq9SKG2ODfHQd1eHh7AHJPXV2a9idJDM5e+FBsvMXzQ1dhKAK1DcaBZXswesgT71k/KbljiaDie4CjuW95vUAqo5uyBUkQLsPYJUckAWjGOlI7bNShP2TSOF9A/mnwif242G3dPZv5RFf1K/AT5VfKZAU5eRflnbmDojR9ojBrFlflZ5RM+nVbuA9yrZFoxacm7cpagjVHtsVfSMuQEbjUe2I8MHW1109FliDiPWNBA3Ub5/w82Hmv5s7KaFp2nYXCV157lY2f/gaWIpw82DF5maI9E9aBT04qEhKe9kdNOAy/HhkkVf2oFn11pIwi42KaL0HXuXxuJXfXstt0Lo3ilKWTga+5l7xjzHaHR9txNLkDxdCs5WfF0T9lJQ/eZJyr40UDh5fRp+itkJI6PgfENWgHtBx6jmTddZPzzrn+ynkPzOIWL2WhKX0aOtfw/08ZyPpk1vjjjZt20AM6jXp2u1NAUrneB8856mTo+fbw8nHN3wfJx7vp2zTRYzbWFTx1fm8Of79z9l4DDoyn68vdmKAy7GNvHjst73FXL/RddiWndxNaJVdhzt2HXL3P1iVENNZ9s7ajNZ7Vrdu73c/toZbzKMiX1+CGk/7pFWTl95VhMJrP5sBqpkRzNZL6gnnmxPGLbDrjLcfI9bpL4kckQsFNhnSFa/j7B35yyr0Vay7DlpCtw+pCGyy0uZisULb5XED++m7TE2p0kY6PCwnb+xnH89MFIxSJ2fjPm2YZbjjmfTcZDrDq/ATDmr+0=');
INSERT INTO "tapes" VALUES(3,1616,'eAHVV01v4zYQvfdXEOqhQJB4LVn+UK5FewrQRVughzhwaGlks5ZILUXFawj+7/uG8neabNL2kkMcccgZzcx7nBm1gW10cCsG1yJYKZ3hMdDGqZQCSGq10LKoIbxvdws+kBqdq8UsXUq98Odya0reqKwqvcAZXs6tkVkqa8e2HLZqJ8sKO+E4mYTJeBBH2Mikk5C1wYo2/lVBaTIqeo0tWK9baAnDD1uslfcxGUdRNJkPZDKQgwkNh3GY9kfDJJxnkzSP+8MoH4zDsC/TJEuSZJTKbDKOB2EoZZaM8th7tLQk/zdrS1Ox9324+ERW5YrYtLMNQUJPpB2WuikKLOebmanISmcshDlSTNsHyLVZY33MTm8w6Pf7IXYal85MntfEVvgdpfw6U45tKKP5xeEI0qxxGzwHtWmKumdNjRO9OrVqTj2/hzOm2qu0QWEWs9UcGtGQ1bGsZyuq+CVRzNkuqTSWTbY+93oG7BFe7V8Lsfcd55aynnmk9rLtD23gQWNamDVUPKGWZs10CzgRLMjUAqxgyTiOBjElE5nTOE4mOe9aqpuCd9sgVwXNZFWR52gbpJKJ5MWd5XRJJfOILbOvXgFuLb3624/PSKbv0SmU9/8Vj46J8D55BQ6dGBgPBkdyBztCitwUGTATfy5JUFm5jaikWwpWqoWDsDvAz9KJjWnEEho9zlYlLW4JEGc6tIHMMsVIy+KzZbY5RbyxR6w6FbZQdl3UF2794aTFm9cKTkixsFI7ynZOXIu6SSHm7ZX6BPb0yow9ATnvSC+8xbAfxRC5TUUcZu2s0otgyxBZ+tIo6+/JfefAw8lJM/+bUoeTBzQLlBMf2tvQ5OPvRbM0T+zmK2ie8WtXQF45fgG+V0CQF1n+HYUI6XX01QkmycfDEzEd6lOL8HLZ3VyuVRfBMrXRO6xMwVXhjEBbsOC+bxOl0qpsuJuw5p41CqxbkP13tLGoYe9CtSZpv1cDLnDdqTwP9lc0VX9vC6Vpd2v5xoralOQBvxZK88UH7MJYMSdNfOMPpeDDXW0k4UtDXde4xP5zIREt87wLW29EQY55gDnBjw6ntSPq+1an9LGanJDi9VJy8OL1mrKWxeodF35t0XRfP3/BjE7jOTF+RilwHnFLVSFT+vD3n1H1qTmHMBmHQ57z9nf5u7B5Oy+i5qcMjCFlBeKcQdHNH3hTfTkL1CtVFLMnRTxeHYq1l54PD0fsTlSeY7cr1/7MTzXuL2JqUj9W/ffKvZua2rMuOvqnHgrHTtr2vuIGXDAuSu5vGkzLhUInNxgirK82PvRTrF5o1TD3Yml/b7nu5nhY3LPh2OW3pyNjNylxv8fZej81tlMf8BQoToOTmWMabH3Qh2EyyfJ5Fk+GcRSHo5wS3j0Mk8GP4s4spnqq/+IZyg9VBZETmBZFLRU6MWp2ZjQmd57GMJflytauJ36RtlDIHiYtZFJa4tL9iLnn02OP7QXPQthNrG8L4hpRMfm7+G5E1I9GN2F0Ew1FGN6GQ3F1dfbpdXUl+MtL+M8uEHs6nfqPKP5/i5/pPT91H1D4muLF9VHCUPAKf9OHrXg8/aR6nCKcy6RmURgPJznJcZRO5DA9T+raGpSzE1CC7Td7y5kK');
CREATE TABLE transcripts (run INTEGER PRIMARY KEY, messages TEXT NOT NULL);
INSERT INTO "transcripts" VALUES(2,'[{"role":"user","content":"Hello."},{"role":"assistant","content":"A scripted answer."}]');
CREATE INDEX signals_by_thread ON signals (thread);
CREATE INDEX signals_by_type ON signals (type);
CREATE INDEX deliveries_by_sender ON deliveries (soul, principal);
CREATE INDEX deliveries_by_seq ON deliveries (seq);
CREATE INDEX runs_by_soul ON runs (soul);
CREATE INDEX runs_by_start ON runs (started);
CREATE INDEX open_runs ON runs (id) WHERE outcome IS NULL;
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
CREATE INDEX sessions_by_age ON sessions (updated);
CREATE INDEX open_sessions ON sessions (updated) WHERE state = 'open'
        ;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('grants',8);
INSERT INTO "sqlite_sequence" VALUES('audit',18);
INSERT INTO "sqlite_sequence" VALUES('signals',8);
INSERT INTO "sqlite_sequence" VALUES('runs',3);
COMMIT;
