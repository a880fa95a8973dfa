// One real call of each package. Its text is run as a cell and in Node, so it can use nothing else in this file.
module.exports = {
  cheerio: async () => {
    const $ = (await import("cheerio")).load('<ul><li><a href="/a">A &amp; B</a><li class="x">C</ul>');
    return [
      $("li")
        .map((_, item) => $(item).text())
        .get(),
      $("a").attr("href"),
      $(".x").addClass("y").parent().html(),
    ];
  },
  jsdom: async () => {
    const { JSDOM } = await import("jsdom");
    const { document } = new JSDOM('<p class="a">Hi <b>there</b>').window;
    document.querySelector("p.a b").textContent = "you";
    return document.body.innerHTML;
  },
  marked: async () => (await import("marked")).marked.parse("# Hi *there*\n\n| a |\n|---|\n| `1` |"),
  "markdown-it": async () =>
    (await import("markdown-it")).default({ linkify: true }).render("- **a** example.com"),
  turndown: async () =>
    new (await import("turndown")).default().turndown('<h1>Hi</h1><ul><li><a href="/a">A</a></ul>'),
  "gray-matter": async () => {
    const { data, content } = (await import("gray-matter")).default(
      "---\ntitle: Hi\ndate: 2024-01-02\n---\nBody",
    );
    return [data, content];
  },
  "sanitize-html": async () =>
    (await import("sanitize-html")).default('<a href="/a" onclick="x()">A</a><script>1</script>'),
  "highlight.js": async () =>
    (await import("highlight.js")).default.highlight("def f(): return 'a'", { language: "python" }).value,
  handlebars: async () => {
    const { default: Handlebars } = await import("handlebars");
    Handlebars.registerHelper("loud", (text) => text.toUpperCase());
    return Handlebars.compile("{{#each xs}}{{@index}}:{{loud this}} {{/each}}")({ xs: ["<a>", "b"] });
  },
  ejs: async () =>
    (await import("ejs")).default.render("<% for (const x of xs) { %><%= x %>,<% } %>", { xs: ["<a>", 2] }),
  mustache: async () => (await import("mustache")).default.render("{{#xs}}{{.}},{{/xs}}", { xs: ["<a>", 2] }),
  react: async () => {
    const { createElement, useState } = await import("react");
    const { renderToString } = await import("react-dom/server");
    return renderToString(
      createElement(({ name }) => createElement("p", { id: name }, useState(3)[0]), { name: "a" }),
    );
  },
  diff: async () => (await import("diff")).createPatch("a.txt", "one\ntwo\n", "one\n2\nthree\n"),
  semver: async () => {
    const { default: semver } = await import("semver");
    return [
      semver.maxSatisfying(["1.2.3", "1.9.0", "2.0.0"], "^1.2"),
      semver.inc("1.2.3", "prerelease", "rc"),
    ];
  },
  prettier: async () => {
    const { format } = await import("prettier");
    const sources = {
      babel: "const a={b:1,c:[1,2]};f( a )",
      typescript: "let x:Array<number>=[]",
      css: "a{color:red}",
    };
    return Promise.all(Object.entries(sources).map(([parser, source]) => format(source, { parser })));
  },
  // From version 7 the compiler is a native program, and this is the package's way to it.
  typescript: async () => {
    const { API } = await import("typescript/sync");
    require("fs").writeFileSync("tsconfig.json", '{ "files": ["typed.ts"] }');
    require("fs").writeFileSync("typed.ts", "let n: number = 1");
    const api = new API({ cwd: process.cwd() });
    const { fileNames } = api.parseConfigFile(require("path").resolve("tsconfig.json"));
    api.close();
    return fileNames.length;
  },
  "@babel/parser": async () =>
    (await import("@babel/parser")).parse("let a: T = <b />", { plugins: ["typescript", "jsx"] }).program,
  acorn: async () =>
    (await import("acorn")).parse("const f = async (a = 1) => a?.b", { ecmaVersion: "latest" }),
  esbuild: async () =>
    (await (await import("esbuild")).transform("let n: number = 1", { loader: "ts" })).code,
  eslint: async () => {
    const { Linter } = await import("eslint");
    return new Linter().verify("var a = 1; if (b == 2) {}", { rules: { "no-unused-vars": 2, eqeqeq: 1 } });
  },
  postcss: async () => {
    const { default: postcss } = await import("postcss");
    const plugin = {
      postcssPlugin: "blue",
      Declaration: { color: (declaration) => void (declaration.value = "blue") },
    };
    return (await postcss([plugin]).process("a { color: red; top: 0 }", { from: undefined })).css;
  },
  terser: async () =>
    (await (await import("terser")).minify("function add(first, second) { return first + second + 2 * 3 }"))
      .code,
  chai: async () => {
    const { expect } = await import("chai");
    expect({ a: [1] }).to.deep.equal({ a: [1] });
    return Promise.resolve()
      .then(() => expect([1, 2]).to.include(3))
      .catch((error) => error.message);
  },
};
