// One real call of each package. Its text is run as a cell and in Node, so it can use nothing else in this file.
module.exports = {
  "js-yaml": async () => {
    const { dump, load } = await import("js-yaml");
    return [load("a: &x [1, {b: ~}]\nc: *x\nd: |\n  text"), dump({ a: [1, "yes"] })];
  },
  yaml: async () => {
    const document = (await import("yaml")).parseDocument("# note\na: [1, {b: ~}]");
    document.set("c", "x: y");
    return [document.toJS(), `${document}`];
  },
  json5: async () => (await import("json5")).default.parse("{a: 0x10, /* note */ b: 'x',}"),
  qs: async () => {
    const { default: qs } = await import("qs");
    return [qs.parse("a[b][]=1&a[b][]=2&c=%C3%A9"), qs.stringify({ a: { b: ["é"] } })];
  },
  dotenv: async () => {
    require("fs").writeFileSync("test.env", 'GREETING="hi there" # note\n');
    require("dotenv").config({ path: "test.env", quiet: true });
    return process.env.GREETING;
  },
  papaparse: async () => {
    const { default: Papa } = await import("papaparse");
    const { data } = Papa.parse('name,n\n"a, b",1', { header: true, dynamicTyping: true });
    return [data, Papa.unparse(data)];
  },
  "csv-parse": async () => {
    const [fs, { parse }] = [require("fs"), await import("csv-parse")];
    fs.writeFileSync("parse.csv", 'name,n\n"a, b",1\né,2\n');
    const rows = [];
    for await (const row of fs.createReadStream("parse.csv").pipe(parse({ columns: true, cast: true })))
      rows.push(row);
    return rows;
  },
  "csv-stringify": async () => {
    const { stringify } = await import("csv-stringify");
    return require("util").promisify(stringify)([{ a: 'x"y', b: 2 }], { header: true });
  },
  "csv-parser": async () => {
    const [fs, rows] = [require("fs"), []];
    fs.writeFileSync("parser.csv", 'name,n\n"a, b",1\n');
    const stream = fs.createReadStream("parser.csv").pipe(require("csv-parser")());
    await new Promise((resolve) => stream.on("data", (row) => rows.push(row)).on("end", resolve));
    return rows;
  },
  xlsx: async () => {
    const XLSX = require("xlsx");
    const book = XLSX.utils.book_new();
    XLSX.utils.book_append_sheet(book, XLSX.utils.json_to_sheet([{ city: "Tromsø", n: 1.5 }]), "S");
    XLSX.writeFile(book, "sheet.xlsx");
    return XLSX.utils.sheet_to_json(XLSX.readFile("sheet.xlsx").Sheets.S);
  },
  exceljs: async () => {
    const { default: ExcelJS } = await import("exceljs");
    const book = new ExcelJS.Workbook();
    book.addWorksheet("S").addRows([
      ["city", "when"],
      ["Tromsø", new Date(864e5), { formula: "1+1", result: 2 }],
    ]);
    await book.xlsx.writeFile("excel.xlsx");
    return (await new ExcelJS.Workbook().xlsx.readFile("excel.xlsx")).getWorksheet("S").getSheetValues();
  },
  xml2js: async () => (await import("xml2js")).parseStringPromise('<a id="1"><b>x &amp; y</b><b/></a>'),
  "fast-xml-parser": async () => {
    const { XMLParser } = await import("fast-xml-parser");
    return new XMLParser({ ignoreAttributes: false }).parse('<a id="1"><b>2</b><b>x &amp; y</b></a>');
  },
  "iconv-lite": async () => {
    const { default: iconv } = await import("iconv-lite");
    return [
      [...iconv.encode("Привет", "win1251")],
      iconv.decode(Buffer.from("82e882f182b2", "hex"), "shift_jis"),
    ];
  },
  "pdf-lib": async () => {
    const { PDFDocument } = await import("pdf-lib");
    const made = await PDFDocument.create();
    made.setTitle("Report");
    made.addPage([200, 100]).drawText("Hello");
    const read = await PDFDocument.load(await made.save());
    return [read.getTitle(), read.getPage(0).getSize()];
  },
  pdfkit: async () => {
    const [fs, { default: PDFDocument }] = [require("fs"), await import("pdfkit")];
    const document = new PDFDocument({ compress: false, info: { CreationDate: new Date(0) } });
    const file = document.pipe(fs.createWriteStream("kit.pdf"));
    document.fontSize(20).text("Hello").end();
    await require("events").once(file, "finish");
    return fs.readFileSync("kit.pdf", "latin1");
  },
  "pdf-parse": async () => {
    const made = await (await import("pdf-lib")).PDFDocument.create();
    made.addPage().drawText("Hello", { x: 50, y: 50 });
    const { PDFParse } = await import("pdf-parse");
    return (await new PDFParse({ data: await made.save() }).getText()).text;
  },
  docx: async () => {
    const { Document, Packer, Paragraph } = await import("docx");
    const bytes = await Packer.toBuffer(new Document({ sections: [{ children: [new Paragraph("Hello")] }] }));
    return (await require("jszip").loadAsync(bytes)).file("word/document.xml").async("string");
  },
  mammoth: async () => {
    const { Document, Packer, Paragraph } = await import("docx");
    const children = [new Paragraph({ text: "Title", heading: "Heading1" }), new Paragraph("Body")];
    require("fs").writeFileSync(
      "word.docx",
      await Packer.toBuffer(new Document({ sections: [{ children }] })),
    );
    return (await require("mammoth").convertToHtml({ path: "word.docx" })).value;
  },
  jszip: async () => {
    const { default: JSZip } = await import("jszip");
    const zip = new JSZip().file("d/a.txt", "é".repeat(99));
    const read = await JSZip.loadAsync(
      await zip.generateAsync({ type: "nodebuffer", compression: "DEFLATE" }),
    );
    return [Object.keys(read.files), await read.file("d/a.txt").async("string")];
  },
  "adm-zip": async () => {
    const { default: AdmZip } = await import("adm-zip");
    const zip = new AdmZip();
    zip.addFile("d/a.txt", Buffer.from("packed"));
    zip.writeZip("adm.zip");
    new AdmZip("adm.zip").extractAllTo("adm", true);
    return require("fs").readFileSync("adm/d/a.txt", "utf8");
  },
  archiver: async () => {
    const [fs, { ZipArchive }] = [require("fs"), await import("archiver")];
    fs.writeFileSync("archived.txt", "from a file");
    const archive = new ZipArchive();
    const closed = require("events").once(archive.pipe(fs.createWriteStream("archive.zip")), "close");
    await archive.append("from text", { name: "a.txt" }).file("archived.txt", { name: "b.txt" }).finalize();
    await closed;
    const read = await require("jszip").loadAsync(fs.readFileSync("archive.zip"));
    return Promise.all(["a.txt", "b.txt"].map((name) => read.file(name).async("string")));
  },
  tar: async () => {
    const [fs, tar] = [require("fs"), await import("tar")];
    for (const folder of ["tar-in", "tar-out"]) fs.mkdirSync(folder, { recursive: true });
    fs.writeFileSync("tar-in/a.txt", "packed");
    await tar.create({ gzip: true, file: "a.tgz" }, ["tar-in"]);
    await tar.extract({ file: "a.tgz", cwd: "tar-out" });
    return fs.readFileSync("tar-out/tar-in/a.txt", "utf8");
  },
  pako: async () => {
    const { gzip, ungzip } = await import("pako");
    return [[...gzip("abc".repeat(50))], Buffer.from(ungzip(require("zlib").gzipSync("é"))).toString()];
  },
  qrcode: async () => {
    const { default: QRCode } = await import("qrcode");
    return [await QRCode.toString("hello", { type: "svg" }), (await QRCode.toDataURL("hello")).slice(0, 60)];
  },
  pngjs: async () => {
    const { PNG } = await import("pngjs");
    const image = new PNG({ width: 2, height: 1 });
    image.data.set([255, 0, 0, 255, 0, 0, 255, 128]);
    return [...PNG.sync.read(PNG.sync.write(image)).data];
  },
  jimp: async () => {
    const { Jimp } = await import("jimp");
    await new Jimp({ width: 8, height: 8, color: 0xff8000ff }).resize({ w: 4 }).greyscale().write("jimp.png");
    const read = await Jimp.read("jimp.png");
    return [read.width, read.getPixelColor(1, 1)];
  },
  sharp: async () => {
    const { default: sharp } = await import("sharp");
    return [
      ...(await sharp({ create: { width: 1, height: 1, channels: 3, background: "red" } })
        .raw()
        .toBuffer()),
    ];
  },
};
