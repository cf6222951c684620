# usage: awk -v folder=DIR -v version=VERSION -f man-pages.awk PAGE.md...
# Writes each page of docs/reference as a man page in DIR/manN, and a pointer to it for each other name that it has.
# It knows what those pages use: headings, paragraphs, lists, tables, code, emphasis and links. Any POSIX awk runs it.

function put(line) {
	print line >file
}

function replace(text, old, new,    done, at) {
	for (done = ""; (at = index(text, old)); text = substr(text, at + length(old)))
		done = done substr(text, 1, at - 1) new
	return done text
}

# What is typed must be copied as it stands.
function literal(text) {
	return replace(replace(text, "\\", "\\e"), "-", "\\-")
}

function link(text, target) {
	sub(/#.*/, "", target)
	if (target == "README.md")
		return "\\fBdat\\fR(7)"
	if (target !~ /\//)
		return "\\fB" text "\\fR(3)"
	if (!sub(/^\.\.\/\.\.\//, "", target))
		sub(/^\.\./, "docs", target)
	return text " (\\fI" literal(target) "\\fR)"
}

function inline(text,    done, font, token, part) {
	for (font = "R"; match(text, /`[^`]*`|\[[^]]*\]\([^)]*\)|\*\*?/); ) {
		done = done substr(text, 1, RSTART - 1)
		token = substr(text, RSTART, RLENGTH)
		text = substr(text, RSTART + RLENGTH)
		if (token ~ /^`/) {
			done = done "\\fB" literal(substr(token, 2, length(token) - 2)) "\\f" font
		} else if (token ~ /^\[/) {
			split(substr(token, 2, length(token) - 2), part, /\]\(/)
			done = done link(part[1], part[2])
		} else {
			font = font == "R" ? "I" : "R"
			done = done "\\f" font
		}
	}
	return "\\&" done text
}

function put_names(text,    count, names, i, pointer) {
	put(replace(text, " - ", " \\- "))
	count = split(substr(text, 1, index(text, " - ") - 1), names, /, /)
	for (i = 2; i <= count; i++) {
		pointer = folder "/man" section "/" names[i] "." section
		print ".so man" section "/" page "." section >pointer
		close(pointer)
	}
}

function begin_block() {
	if (!after_heading)
		put(".PP")
	after_heading = 0
}

function end_paragraph() {
	if (paragraph == "")
		return
	if (heading == "NAME") {
		put_names(paragraph)
	} else {
		if (sub(/^- /, "", paragraph))
			put(".IP \\(bu 2")
		else
			begin_block()
		put(inline(paragraph))
	}
	paragraph = ""
}

# A terminal is too narrow for tables, so each row becomes an item under its first cell.
function put_row(    count, cells, i) {
	count = split($0, cells, / *\| */) - 1
	put(".TP")
	put(inline(cells[2]))
	for (i = 3; i <= count; i++) {
		if (i > 3)
			put(".br")
		put(inline((count > 3 && columns[i] != "Meaning" ? columns[i] ": " : "") cells[i]))
	}
	after_heading = 0
}

FNR == 1 {
	end_paragraph()
	close(file)
	split($2, title, /[()]/)
	page = title[1]
	section = title[2]
	file = folder "/man" section "/" page "." section
	put(".TH " toupper(page) " " section " 2026-12-30 \"Dapple " version "\" DAT\n.ad l\n.nh\n.SH NAME")
	heading = "NAME"
	next
}

/^```/ {
	in_code = !in_code
	if (in_code)
		begin_block()
	put(in_code ? ".nf" : ".fi")
	next
}

in_code {
	put("\\&" literal($0))
	next
}

/^##/ {
	heading = substr($0, length($1) + 2)
	put($1 == "##" ? ".SH " toupper(heading) : ".SS " heading)
	after_heading = 1
	next
}

/^\|/ {
	if (++row == 1)
		split($0, columns, / *\| */)
	else if (row > 2)
		put_row()
	next
}

/^$/ || /^- / {
	end_paragraph()
	row = 0
}

NF {
	sub(/^ +/, "")
	paragraph = paragraph (paragraph == "" ? "" : " ") $0
}

END {
	end_paragraph()
}
