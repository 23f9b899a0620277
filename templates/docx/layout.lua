-- A Pandoc filter that adds what Markdown cannot say: a title, the contents and the widths of columns.
-- test-envs defines LINE_PIXELS, the width of the page between its margins.

local stringify = pandoc.utils.stringify
-- Widths are counted in characters of table text.
local PAGE, PADDING, LONGEST_WORD, PLOT, BOLD, CAPITAL = 106, 2.5, 18, 60, 1.25, 1.35

local function length(text)
  return utf8.len(text) or #text
end

-- The width that a cell cannot do without, and the width at which it needs no second line.
local function needs(cell, weight)
  local has_plot = false
  pandoc.walk_block(pandoc.Div(cell), { Image = function() has_plot = true end })
  if has_plot then
    return PLOT, PLOT
  end
  local text, longest = stringify(pandoc.Div(cell)), 0
  for word in text:gmatch("[^ ]+") do
    local _, capitals = word:gsub("[A-Z]", "")
    longest = math.max(longest, length(word) + capitals * (CAPITAL - 1))
  end
  return math.min(longest * weight, LONGEST_WORD) + PADDING, math.min(math.max(length(text), longest) * weight, PAGE) + PADDING
end

local function styled(name, inlines)
  return pandoc.Div({ pandoc.Para(inlines) }, { ["custom-style"] = name })
end

local function widths(rows)
  local least, most, all_least, all_spare = {}, {}, 0, 0
  for number, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      local low, high = needs(cell, number == 1 and BOLD or 1)
      least[column], most[column] = math.max(least[column] or 0, low), math.max(most[column] or 0, high)
    end
  end
  for column in ipairs(least) do
    all_least, all_spare = all_least + least[column], all_spare + most[column] - least[column]
  end
  local share = math.max(0, math.min(1, (PAGE - all_least) / math.max(all_spare, 1)))
  local fractions = {}
  for column in ipairs(least) do
    fractions[column] = (least[column] + share * (most[column] - least[column])) / (all_least + share * all_spare)
  end
  return fractions
end

-- A table with nothing but its first column filled in needs room for a pen.
local function is_form(rows)
  for _, row in ipairs(rows) do
    if stringify(pandoc.Div(row[#row])) ~= "" or #row < 3 or stringify(pandoc.Div(row[2])) ~= "" then
      return false
    end
  end
  return true
end

-- A line may break after a hyphen, which would part a number from its sign.
local function with_minus_sign(word)
  return pandoc.Str((word.text:gsub("^%-(%d)", "−%1")))
end

-- A cell would crop a wider picture.
local function fitted(inlines, fraction)
  local room = math.floor(fraction * LINE_PIXELS) - 16
  return pandoc.walk_inline(pandoc.Span(inlines), { Image = function(image)
    image.attributes.width = math.min(room, tonumber((image.attributes.width or ""):match("^%d+") or room)) .. "px"
    return image
  end }).content
end

function Table(original)
  local simple = pandoc.utils.to_simple_table(original)
  local rows, to_fill_in = { simple.headers, table.unpack(simple.rows) }, is_form(simple.rows)
  local fractions = widths(rows)
  for number, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      local inlines = fitted(pandoc.utils.blocks_to_inlines(cell), fractions[column])
      if simple.aligns[column] == "AlignRight" then
        inlines = pandoc.walk_inline(pandoc.Span(inlines), { Str = with_minus_sign }).content
      end
      if to_fill_in then
        fractions[column] = 1 / #row
      end
      row[column] = { styled(number == 1 and "Table Heading" or to_fill_in and "Table Form" or "Table Text", inlines) }
    end
  end
  local headers = table.remove(rows, 1)
  return pandoc.utils.from_simple_table(pandoc.SimpleTable({}, simple.aligns, fractions, headers, rows))
end

local function word_xml(pattern, ...)
  return pandoc.RawInline("openxml", pattern:format(...))
end

-- Gives a heading a bookmark and returns its line in the contents. Only a word processor knows the page, so that is a field.
local function contents_line(heading, number)
  local title, id = heading.content:clone(), 900000 + number
  heading.identifier = "section-" .. number
  heading.content:insert(word_xml('<w:bookmarkStart w:id="%d" w:name="_Toc%d"/><w:bookmarkEnd w:id="%d"/>', id, id, id))
  local page = word_xml('<w:r><w:tab/></w:r><w:r><w:fldChar w:fldCharType="begin" w:dirty="true"/></w:r>'
    .. '<w:r><w:instrText xml:space="preserve"> PAGEREF _Toc%d \\h </w:instrText></w:r>'
    .. '<w:r><w:fldChar w:fldCharType="separate"/></w:r><w:r><w:t>–</w:t></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>', id)
  return styled("Contents Line", { pandoc.Link(title, "#" .. heading.identifier), page })
end

-- Word's own table of contents stays empty until a reader updates it, so this one is written out.
function Pandoc(document)
  local blocks, contents, first_section = pandoc.List(), pandoc.List(), nil
  for _, block in ipairs(document.blocks) do
    if block.t == "Header" and block.level == 1 and not document.meta.title then
      document.meta.title = pandoc.MetaInlines(block.content)
    else
      if block.t == "Header" then
        block.level = math.max(1, block.level - 1)
        if block.level == 1 then
          first_section = first_section or #blocks + 1
          contents:insert(contents_line(block, #contents + 1))
        end
      end
      blocks:insert(block)
    end
  end
  if first_section then
    contents:insert(1, styled("TOC Heading", { pandoc.Str("Contents") }))
    blocks:insert(first_section, pandoc.Div(contents))
  end
  return pandoc.Pandoc(blocks, document.meta)
end
