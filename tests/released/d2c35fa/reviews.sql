BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE cases (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	digest VARCHAR NOT NULL, 
	run VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	specimen VARCHAR NOT NULL, 
	status VARCHAR NOT NULL, 
	dossier VARCHAR NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (digest)
);
INSERT INTO "cases" VALUES(1,'2027-01-09 03:45:02.487927','277d74bf371392727d17','search','hca','P1','P1','ok','{"format_version":1,"patient":"P1","case":"P1","specimen":"P1","age":"","record":"non-HSCR","status":"ok","reasons":[],"model":"35a4453108774c00bb5c","notice":"The model was trained on model-labelled bowel wall of three adults (Patoloji Atlası), whose labels no pathologist has checked. This model has seen no immature ganglion cell, and may miss them. No patient that it was trained on is known to be an infant.","slides":[{"name":"bowel.tif","path":"/srv/lab/scans/bowel.tif","fingerprint":"dbf7684503c16a4803b4","mpp":1.0,"size":[176,176],"origin":[0,0],"scanner":""}],"spots":[{"slide":0,"x":118.09700495771395,"y":85.8684241391308,"score":0.07288766948983094,"image":1,"counted":false},{"slide":0,"x":80.76106184952182,"y":82.17172731581324,"score":0.05019200004649038,"image":2,"counted":false},{"slide":0,"x":102.4982037014033,"y":94.39539210513523,"score":0.026778341803036954,"image":0,"counted":false},{"slide":0,"x":61.90318734343785,"y":77.77489907566674,"score":0.02011929172928162,"image":0,"counted":false},{"slide":0,"x":169.6891614705286,"y":45.98481747291322,"score":0.000325074412734383,"image":6,"counted":false},{"slide":0,"x":168.82543929194551,"y":61.883986268450485,"score":0.0002489297452768491,"image":0,"counted":false},{"slide":0,"x":169.30899607593986,"y":29.859841112447135,"score":0.000236798264636906,"image":0,"counted":false},{"slide":0,"x":169.28882190026957,"y":10.250753691166388,"score":0.00020194749129043288,"image":3,"counted":false},{"slide":0,"x":169.7859039990456,"y":85.49439045062941,"score":0.00019916590157198488,"image":8,"counted":false},{"slide":0,"x":9.311860437858385,"y":169.7682357130391,"score":0.00005687172013951747,"image":4,"counted":false},{"slide":0,"x":53.857516224140255,"y":166.1682830393037,"score":0.00004886293561129351,"image":7,"counted":false},{"slide":0,"x":57.87214884214744,"y":6.599594882893619,"score":0.00004752083830600329,"image":5,"counted":false}],"pictures":{"image-1.jpg":"sets/P1-00112008/set01-1.jpg","image-2.jpg":"sets/P1-00112008/set01-2.jpg","image-6.jpg":"sets/P1-00112008/set02-3.jpg","image-3.jpg":"sets/P1-00112008/set01-3.jpg","image-8.jpg":"sets/P1-00112008/set03-2.jpg","image-4.jpg":"sets/P1-00112008/set02-1.jpg","image-7.jpg":"sets/P1-00112008/set03-1.jpg","image-5.jpg":"sets/P1-00112008/set02-2.jpg","overview-0.jpg":"review/P1-00112008/overview-0.jpg","layers-0.png":"review/P1-00112008/layers-0.png"},"kind":"hca","result":{"case":"P1","specimen":"P1","status":"ok","reasons":[],"top3_score":0.04995267044645276,"best_score":0.07288766948983094,"searched_mm2":0.031,"searched_mm2_by_layer":{"Mucosa":0.0,"Submucosa":0.0,"Muscularis propria":0.0,"Serosa":0.031},"unsearched_mm2":0.0,"submucosa_mm2":0.0,"likely_by_type":{},"sets":3,"funnel":{"positions":30976,"in_tissue":30976,"in_searched_layers":30976,"proposed":12,"verified":12,"likely":0}},"card":{"trained_on":{"description":"model-labelled bowel wall of three adults (Patoloji Atlası), whose labels no pathologist has checked","patients":["2e5221440d8f6e796e1f","c7cee1febb29f36f9e4b","fe874d309cd923d4284b"],"notes":[],"slides":119,"cells":{"Ganglion cell":204},"infants":0},"task":"hca","thresholds":{"surely_layer":0.9,"layer_margin_um":100.0,"proposal":0.06,"verify":0.1,"verified_per_mm2":8.0,"confident":0.4,"second_look":0.15,"likely":0.5},"context":{"weights":{"look":2.6635,"unverified":-2.3259,"neighbours":0.8933,"in_mucosa":-2.9948},"intercept":-1.612,"calibrated":true},"held_out":[{"group":"slides","area_mm2":24.13,"sensitivity":{"count":28,"total":62,"low":0.3342,"high":0.57467},"specificity":{"count":38371,"total":38374,"low":0.99977,"high":0.99997},"sensitivity_at_99_specificity":{"count":56,"total":62,"low":0.80451,"high":0.95489},"sensitivity_at_2_per_mm2":{"count":49,"total":62,"low":0.67361,"high":0.87316},"average_precision":0.711,"specimens_in_first_set":{"count":3,"total":3,"low":0.4385,"high":1.0},"specimens_in_3_sets":{"count":3,"total":3,"low":0.4385,"high":1.0},"specimens_in_12_sets":{"count":3,"total":3,"low":0.4385,"high":1.0}},{"group":"photographs","area_mm2":7.44,"sensitivity":{"count":66,"total":142,"low":0.38476,"high":0.54667},"specificity":{"count":11518,"total":11521,"low":0.99923,"high":0.99991},"sensitivity_at_99_specificity":{"count":128,"total":142,"low":0.84131,"high":0.94036},"sensitivity_at_2_per_mm2":{"count":87,"total":142,"low":0.53059,"high":0.68882},"average_precision":0.816,"specimens_in_first_set":{"count":3,"total":3,"low":0.4385,"high":1.0},"specimens_in_3_sets":{"count":3,"total":3,"low":0.4385,"high":1.0},"specimens_in_12_sets":{"count":3,"total":3,"low":0.4385,"high":1.0}}]}}');
INSERT INTO "cases" VALUES(2,'2027-01-09 03:45:02.512859','1859fb4b686e2faf8747','count','eos','esophagus.tif','esophagus.tif','ok','{"format_version":1,"patient":"esophagus.tif","case":"esophagus.tif","specimen":"esophagus.tif","age":"","record":"","status":"ok","reasons":[],"model":"8b02f84aa49911fa7333","notice":"The model was trained on the esophagus of one adult with EoE and one without (Patoloji Atlası), model-labelled and checked by no pathologist.","slides":[{"name":"esophagus.tif","path":"/srv/lab/scans/esophagus.tif","fingerprint":"00000000000000000000","mpp":0.5,"size":[1400,1400],"origin":[0,0],"scanner":""}],"spots":[{"slide":0,"x":754.8,"y":607.9,"score":0.9,"image":0,"counted":true},{"slide":0,"x":516.4,"y":506.6,"score":0.8,"image":0,"counted":true},{"slide":0,"x":825.3,"y":865.1,"score":0.7,"image":0,"counted":true},{"slide":0,"x":742.7,"y":791.8,"score":0.6,"image":0,"counted":true},{"slide":0,"x":717.4,"y":874.0,"score":0.3,"image":0,"counted":false}],"pictures":{"field.jpg":"review/esophagus/field.jpg","overview-0.jpg":"review/esophagus/overview-0.jpg"},"kind":"eos","count":{"slide":"esophagus.tif","status":"ok","peak_count":4,"field_mm2":0.3,"per_mm2":13.3,"x":526.6691421866677,"y":516.8691421866678,"call":"borderline","peak_count_with_doubtful":5,"epithelium_mm2":0.4956,"share_above_threshold":0.0,"reasons":[]},"threshold":5}');
CREATE TABLE conclusions (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	case_id INTEGER NOT NULL, 
	user_id INTEGER NOT NULL, 
	rules VARCHAR NOT NULL, 
	adequacy VARCHAR, 
	outcome VARCHAR NOT NULL, 
	comment VARCHAR NOT NULL, 
	scores JSON NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (case_id, user_id), 
	FOREIGN KEY(case_id) REFERENCES cases (id), 
	FOREIGN KEY(user_id) REFERENCES users (id)
);
INSERT INTO "conclusions" VALUES(1,'2027-01-09 03:45:02.545480',1,2,'safe',NULL,'ganglion cells present','stored by the first release','[5, null, null]',6.0);
CREATE TABLE jobs (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	user_id INTEGER NOT NULL, 
	folder VARCHAR NOT NULL, 
	task VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	error VARCHAR, 
	settings JSON NOT NULL, 
	progress JSON NOT NULL, 
	cases JSON NOT NULL, 
	starts INTEGER NOT NULL, 
	heard_at DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(user_id) REFERENCES users (id)
);
CREATE TABLE marks (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	case_id INTEGER NOT NULL, 
	user_id INTEGER NOT NULL, 
	slide INTEGER NOT NULL, 
	kind VARCHAR NOT NULL, 
	x DOUBLE NOT NULL, 
	y DOUBLE NOT NULL, 
	width DOUBLE NOT NULL, 
	height DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(case_id) REFERENCES cases (id), 
	FOREIGN KEY(user_id) REFERENCES users (id)
);
INSERT INTO "marks" VALUES(1,'2027-01-09 03:45:02.554272',1,2,0,'cell',70.0,80.0,0.0,0.0);
INSERT INTO "marks" VALUES(2,'2027-01-09 03:45:02.554281',2,2,0,'cell',700.0,700.0,0.0,0.0);
CREATE TABLE pictures (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	case_id INTEGER NOT NULL, 
	name VARCHAR NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (case_id, name), 
	FOREIGN KEY(case_id) REFERENCES cases (id)
);
INSERT INTO "pictures" VALUES(1,'2027-01-09 03:45:02.494951',1,'image-1.jpg',X'696D6167652D312E6A7067');
INSERT INTO "pictures" VALUES(2,'2027-01-09 03:45:02.494961',1,'image-2.jpg',X'696D6167652D322E6A7067');
INSERT INTO "pictures" VALUES(3,'2027-01-09 03:45:02.494964',1,'image-6.jpg',X'696D6167652D362E6A7067');
INSERT INTO "pictures" VALUES(4,'2027-01-09 03:45:02.494965',1,'image-3.jpg',X'696D6167652D332E6A7067');
INSERT INTO "pictures" VALUES(5,'2027-01-09 03:45:02.494966',1,'image-8.jpg',X'696D6167652D382E6A7067');
INSERT INTO "pictures" VALUES(6,'2027-01-09 03:45:02.494967',1,'image-4.jpg',X'696D6167652D342E6A7067');
INSERT INTO "pictures" VALUES(7,'2027-01-09 03:45:02.494968',1,'image-7.jpg',X'696D6167652D372E6A7067');
INSERT INTO "pictures" VALUES(8,'2027-01-09 03:45:02.494969',1,'image-5.jpg',X'696D6167652D352E6A7067');
INSERT INTO "pictures" VALUES(9,'2027-01-09 03:45:02.494969',1,'overview-0.jpg',X'6F766572766965772D302E6A7067');
INSERT INTO "pictures" VALUES(10,'2027-01-09 03:45:02.494970',1,'layers-0.png',X'6C61796572732D302E706E67');
INSERT INTO "pictures" VALUES(11,'2027-01-09 03:45:02.513739',2,'field.jpg',X'6669656C642E6A7067');
INSERT INTO "pictures" VALUES(12,'2027-01-09 03:45:02.513742',2,'overview-0.jpg',X'6F766572766965772D302E6A7067');
CREATE TABLE scores (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	case_id INTEGER NOT NULL, 
	user_id INTEGER NOT NULL, 
	set_number INTEGER NOT NULL, 
	score INTEGER NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(case_id) REFERENCES cases (id), 
	FOREIGN KEY(user_id) REFERENCES users (id)
);
INSERT INTO "scores" VALUES(1,'2027-01-09 03:45:02.546999',1,2,1,5,4.0);
INSERT INTO "scores" VALUES(2,'2027-01-09 03:45:02.555572',1,3,1,1,3.0);
INSERT INTO "scores" VALUES(3,'2027-01-09 03:45:02.555575',1,3,1,2,3.0);
CREATE TABLE users (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	name VARCHAR NOT NULL, 
	role VARCHAR NOT NULL, 
	token_digest VARCHAR, 
	PRIMARY KEY (id), 
	UNIQUE (name), 
	UNIQUE (token_digest)
);
INSERT INTO "users" VALUES(1,'2027-01-09 03:45:02.530085','admin','admin','dea6b95e0c3db3367a4a6404999b188d23ed3915676c3661bb4cb8091fac88bf');
INSERT INTO "users" VALUES(2,'2027-01-09 03:45:02.530094','expert 1','expert','a9f0d461a5cd3073ff5f7b7fdeffd89e5d350a6245a33345c1f06cd6b3382b3f');
INSERT INTO "users" VALUES(3,'2027-01-09 03:45:02.530095','reader 1','reader','7feca52f5cc0b1fdc86389a928f9fd324d30a06c93ffbdf151e062b38a5c1ae3');
CREATE INDEX ix_scores_case_id ON scores (case_id);
CREATE INDEX ix_conclusions_case_id ON conclusions (case_id);
CREATE INDEX ix_marks_case_id ON marks (case_id);
CREATE INDEX ix_jobs_state ON jobs (state);
CREATE TRIGGER no_update_cases BEFORE update ON cases FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_delete_cases BEFORE delete ON cases FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_update_pictures BEFORE update ON pictures FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_delete_pictures BEFORE delete ON pictures FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_update_scores BEFORE update ON scores FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_delete_scores BEFORE delete ON scores FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_update_conclusions BEFORE update ON conclusions FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_delete_conclusions BEFORE delete ON conclusions FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_update_marks BEFORE update ON marks FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
CREATE TRIGGER no_delete_marks BEFORE delete ON marks FOR EACH ROW BEGIN SELECT RAISE(ABORT, 'reviews are never changed or deleted'); END;
COMMIT;
