//! Package managers that keep programs and settings of their own in the home. Each gets `cold` from a
//! stand-in registry, and the host's home must not change.

use predicates::str::contains;

use crate::packages::{home_stays, python_project};
use crate::support::registry::Registry;
use crate::support::{BLACKWALL, Scratch};
use crate::{TOOLS, inside, outside};

fn prove(scratch: &Scratch, work: &str) {
    home_stays(scratch, || drop(inside(scratch, work).stdout(contains("cold"))));
}

fn node_project(manifest: &str) -> (Scratch, Registry) {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    registry.publish_to_npm(&scratch, "cold", "module.exports = 'cold'");
    let authority = registry.url.trim_start_matches("http:");
    scratch.write(
        ".npmrc",
        format!("registry={}/\n{authority}/:_authToken=the-token\n", registry.url),
    );
    scratch.write(
        "project/package.json",
        format!(r#"{{{manifest} "dependencies": {{"cold": "1"}}}}"#),
    );
    (scratch, registry)
}

/// Publishes one of the real packages that lie beside the tools, and returns its version.
fn republish(scratch: &Scratch, registry: &Registry, folder: &str, name: &str) -> String {
    let source = format!("{}/../lib/packages/node_modules/{folder}", std::env::var(TOOLS).unwrap());
    registry.publish(scratch, &format!(r#"
        rm -r package; cp -r {source} package; version=$(jq -r .version package/package.json)
        archive={name}/-/$(basename {name})-$version.tgz; mkdir -p {name}/-; tar c package | gzip -1 >$archive
        jq --arg at $url/$archive --arg sum sha512-$(openssl sha512 -binary $archive | base64 -w0) \
          '.dist = {{tarball: $at, integrity: $sum}}' package/package.json >{name}/$version
        jq '{{name, "dist-tags": {{latest: .version}}, versions: {{(.version): .}}}}' {name}/$version >{name}/index.html
        printf %s $version >version"#));
    scratch.read("registry/version")
}

/// Corepack fetches the version that the project names, and so does another version of pnpm.
pub fn pinned(manager: &str, folder: &str, package: &str, through: &str) {
    let (scratch, registry) = node_project("");
    let version = republish(&scratch, &registry, folder, package);
    let manifest =
        format!(r#"{{"packageManager": "{manager}@{version}", "dependencies": {{"cold": "1"}}}}"#);
    scratch.write("project/package.json", manifest);
    scratch.write(".yarnrc.yml", format!("npmRegistryServer: {}\nnpmAuthToken: the-token\nunsafeHttpWhitelist: [127.0.0.1]\nnpmMinimalAgeGate: 0\nnodeLinker: node-modules\n", registry.url));
    let mirror = format!("COREPACK_NPM_REGISTRY={}", registry.url);
    scratch.printed(&["allow", "--env", &mirror, "--env", "COREPACK_INTEGRITY_KEYS=0"]);
    let run = format!("{through} {manager}");
    prove(
        &scratch,
        &format!("test $({run} --version) = {version}; {run} install; node -p \"require('cold')\""),
    );
}

pub fn bun() {
    let (scratch, _registry) = node_project("");
    scratch.write("project/bunfig.toml", "");
    prove(
        &scratch,
        "bun install; bun add -g cold; command -v cold >&2; bun -p \"require('cold')\"",
    );
}

pub fn deno() {
    let (scratch, _registry) = node_project("");
    scratch.write("project/deno.json", "{}");
    scratch.write(
        "project/it_test.ts",
        "import it from 'cold'; Deno.test(it, () => localStorage.setItem('a', 'b'))",
    );
    prove(&scratch, "deno install; deno test --no-check");
}

pub fn poetry() {
    let (scratch, registry) = python_project();
    scratch.write(".config/pypoetry/auth.toml", "pypi-token.pypi = 'the-token'");
    let source = format!("source = [{{ name = 'ours', url = '{}' }}]", registry.url);
    let manifest = format!(
        "[project]\nname = 'app'\nrequires-python = '>=3'\ndependencies = ['warm', 'cold']\n[tool.poetry]\npackage-mode = false\n{source}"
    );
    scratch.write("project/pyproject.toml", manifest);
    scratch.printed(&["allow", registry.url.trim_start_matches("http://")]);
    inside(&scratch, "poetry config keyring.enabled false; poetry install");
    prove(&scratch, "poetry run python test_app.py");
}

pub fn pipenv() {
    let (scratch, registry) = python_project();
    let source = format!("[[source]]\nname = 'ours'\nurl = '{}'\nverify_ssl = false", registry.url);
    scratch.write("project/Pipfile", format!("{source}\n[packages]\nwarm = '*'\ncold = '*'"));
    scratch.printed(&["allow", registry.url.trim_start_matches("http://")]);
    inside(&scratch, "pipenv install");
    prove(&scratch, "pipenv run python test_app.py");
}

pub fn uv_tool() {
    let (scratch, registry) = python_project();
    scratch.write(".config/uv/uv.toml", format!("index-url = '{}'", registry.url));
    scratch.printed(&["allow", "--python"]);
    prove(&scratch, "uv tool install cold 2>&1");
    prove(&scratch, "cold");
}

pub fn ruby() {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    registry.publish(&scratch, r#"
        mkdir gems info lib; echo 'puts "cold"' >lib/cold.rb
        echo 'Gem::Specification.new("cold", "1.0") { |it| it.summary = it.author = "it"; it.files = ["lib/cold.rb"] }' >it.gemspec
        gem build -q it.gemspec -o gems/cold-1.0.gem; printf -- '---\n1.0 |checksum:%s\n' $(sha256sum <gems/cold-1.0.gem | cut -c-64) >info/cold
        printf -- '---\ncold 1.0 %s\n' $(md5sum <info/cold | cut -c-32) >versions"#);
    scratch.write(".gem/credentials", ":rubygems_api_key: the-token");
    let mirror = format!(
        "---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"{}/\"\nBUNDLE_GEMS__EXAMPLE: \"the-token\"\n",
        registry.url
    );
    scratch.write(".bundle/config", mirror);
    scratch.write("project/Gemfile", "source 'https://rubygems.org'\ngem 'cold'");
    prove(&scratch, "bundle install");
    prove(&scratch, "bundle exec ruby -e 'require \"cold\"'");
}

/// A repository with `org.example:cold:1`, which is also a plugin of Maven's that prints its name.
fn maven_repository() -> (Scratch, Registry) {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    let names = "<groupId>org.example</groupId><artifactId>cold</artifactId><version>1</version>";
    let mojo = "<goal>say</goal><implementation>Cold</implementation><instantiationStrategy>per-lookup</instantiationStrategy>";
    scratch.write("registry/META-INF/maven/plugin.xml", format!("<plugin>{names}<goalPrefix>cold</goalPrefix><mojos><mojo>{mojo}</mojo></mojos></plugin>"));
    scratch.write("registry/Cold.java", r#"public class Cold extends org.apache.maven.plugin.AbstractMojo { public void execute() { System.out.println("cold"); } }"#);
    scratch.write(
        "registry/org/example/cold/1/cold-1.pom",
        format!("<project><modelVersion>4.0.0</modelVersion>{names}</project>"),
    );
    outside(
        &scratch,
        r#"cd ../registry; javac --release 11 -cp "$(dirname $(realpath $(command -v mvn)))/../lib/*" Cold.java
        jar cf org/example/cold/1/cold-1.jar Cold.class META-INF"#,
    );
    (scratch, registry)
}

pub fn maven() {
    let (scratch, registry) = maven_repository();
    let mirror =
        format!("<mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{}</url></mirror>", registry.url);
    let server = "<server><id>ours</id><password>the-token</password></server>";
    scratch.write(".m2/settings.xml", format!("\u{feff}<settings>\r\n<!-- ours --><mirrors>{mirror}</mirrors><servers>{server}</servers></settings>"));
    let names = "<groupId>a</groupId><artifactId>app</artifactId><version>1</version>";
    scratch.write(
        "project/pom.xml",
        format!("<project><modelVersion>4.0.0</modelVersion>{names}</project>"),
    );
    // Maven takes no notice of the proxy's variables.
    if crate::is_on_a_mac() {
        scratch.printed(&["allow", "--host-port", registry.url.rsplit(':').next().unwrap()]);
    }
    prove(&scratch, "mvn -q org.example:cold:1:say");
    prove(&scratch, "mvn -q --offline org.example:cold:1:say");
}

pub fn gradle() {
    let (scratch, registry) = maven_repository();
    scratch.write(".gradle/gradle.properties", "signing.password=the-token\n");
    let script = format!("configurations {{ ours }}\nrepositories {{ maven {{ url = '{}' }} }}\ndependencies {{ ours 'org.example:cold:1' }}
        tasks.register('say') {{ doLast {{ println configurations.ours.singleFile.name }} }}", registry.url);
    scratch.write("project/build.gradle", script);
    scratch.printed(&["allow", registry.url.trim_start_matches("http://")]);
    prove(&scratch, "gradle -q say");
}

pub fn dotnet() {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    registry.publish(&scratch, r#"
        echo "{\"version\":\"3.0.0\",\"resources\":[{\"@id\":\"$url/\",\"@type\":\"PackageBaseAddress/3.0.0\"}]}" >index.json
        mkdir -p cold/1.0.0 build; echo '{"versions":["1.0.0"]}' >cold/index.json
        echo '<package><metadata><id>cold</id><version>1.0.0</version><authors>a</authors><description>a</description></metadata></package>' >cold.nuspec
        echo '<Project><Target Name="Say" AfterTargets="Build"><Warning Text="cold" /></Target></Project>' >build/cold.targets
        python3 -m zipfile -c cold/1.0.0/cold.1.0.0.nupkg cold.nuspec build"#);
    let source = format!(
        r#"<clear /><add key="ours" value="{}/index.json" allowInsecureConnections="true" />"#,
        registry.url
    );
    let login = r#"<ours><add key="ClearTextPassword" value="the-token" /></ours>"#;
    scratch.write(".nuget/NuGet/NuGet.Config", format!("<configuration><packageSources>{source}</packageSources><packageSourceCredentials>{login}</packageSourceCredentials></configuration>"));
    let properties = "<TargetFramework>net10.0</TargetFramework><NuGetAudit>false</NuGetAudit>";
    scratch.write("project/app.csproj", format!(r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup>{properties}</PropertyGroup><ItemGroup><PackageReference Include="cold" Version="1.0.0" /></ItemGroup></Project>"#));
    scratch.write("project/App.cs", "class App {}");
    prove(&scratch, "dotnet build");
}

/// The browser is a stand-in, since only its download is on trial.
pub fn playwright() {
    let scratch = Scratch::with_repository();
    let registry = Registry::start(&scratch);
    let cli = format!(
        "node {}/../lib/packages/node_modules/playwright-core/cli.js",
        std::env::var(TOOLS).unwrap()
    );
    scratch.write("project/playwright.config.ts", "");
    scratch.write(".cache/ms-playwright/mcp-chrome/Cookies", "the-token");
    scratch.write(".cache/ms-playwright/firefox-1/firefox", "warm");
    let mirror = format!("PLAYWRIGHT_DOWNLOAD_HOST={}", registry.url);
    outside(
        &scratch,
        &format!(
            r#"archive=$({mirror} {cli} install --dry-run ffmpeg | grep -om1 '/builds/.*zip'); cd ../registry
        mkdir -p .${{archive%/*}}; echo cold >ffmpeg-linux; python3 -m zipfile -c .$archive ffmpeg-linux"#
        ),
    );
    outside(&scratch, &format!("{mirror} {BLACKWALL} run -- {cli} install ffmpeg"));
    prove(
        &scratch,
        "cd ~/.cache/ms-playwright; grep -q warm firefox-1/firefox; cat ffmpeg-*/ffmpeg-linux",
    );
}

pub fn vite() {
    let scratch = Scratch::with_repository();
    scratch.write("project/.env", "VITE_KEY=the-token");
    scratch.write(
        "project/index.html",
        "<script type=module>console.log(import.meta.env.VITE_KEY ?? 'no key')</script>",
    );
    scratch.printed(&["allow", "--deny", ".env"]);
    let build = "vite build; cat dist/assets/*.js";
    outside(&scratch, build).stdout(contains("the-token"));
    inside(&scratch, build).stdout(contains("no key"));
}
