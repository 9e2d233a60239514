use super::layout::Tiling;
use super::*;
use crate::target::generation::{GENERATIONS, Generation, ImageFormat};

const DEVICE_ID: u32 = 0x73bf;

fn images_of(version: u32) -> &'static ImageFormat {
    Generation::of(version).unwrap().images.as_ref().unwrap()
}

fn all_images() -> impl Iterator<Item = &'static ImageFormat> {
    GENERATIONS
        .iter()
        .filter_map(|generation| generation.images.as_ref())
}

const ODD: ImageShape = ImageShape {
    geometry: Geometry::Planes,
    size: [67, 11, 2],
    levels: 3,
};

/// The figures follow addrlib's rules by hand. RADV confirms all but gfx12's in the Vulkan suite.
#[test]
fn levels_lie_where_addrlib_puts_them() {
    for (version, places, slice) in [
        (90006, [(0, 512), (5632, 512), (8704, 512)], 10240),
        (100300, [(2304, 512), (768, 256), (0, 256)], 7936),
        (120001, [(2304, 384), (768, 256), (0, 128)], 7936),
    ] {
        let layout = Layout::linear(images_of(version), ODD, 4).unwrap();
        let regions = [0, 1, 2].map(|level| layout.level(level).region);
        assert_eq!(regions.map(|region| (region.address, region.pitch)), places);
        assert_eq!((regions[0].slice, layout.bytes()), (slice, 2 * slice));
    }
}

#[test]
fn each_texel_of_a_swizzled_image_has_its_own_name() {
    let tiling = Tiling::Swizzled {
        mode: 27,
        pitch: 0,
        compression: 0,
    };
    for gpu in all_images() {
        let layout = Layout::new(gpu, ODD, 4, tiling).unwrap();
        let mut texels = 0;
        for offset in 0..layout.bytes() + 64 {
            let Some((level, position)) = layout.texel_named(offset) else {
                continue;
            };
            let [x, y, z] = position.map(u64::from);
            assert_eq!(layout.level(level).region.at([4 * x, y, z]).address, offset);
            texels += 1;
        }
        assert_eq!(texels, 2 * (67 * 11 + 33 * 5 + 16 * 2));
    }
}

fn metadata_of(layout: &Layout) -> Vec<u32> {
    let view = View {
        format: TexelFormat::new(Number::Unorm, 8, 4).unwrap(),
        levels: 0..layout.shape.levels,
        layers: None,
    };
    let descriptor = ImageDescriptor::of_image(layout, 0, &view).unwrap();
    [&[1, 0x1002 << 16 | DEVICE_ID], &descriptor.0[..8]].concat()
}

#[test]
fn an_exporters_pitch_is_kept_and_its_compression_refused() {
    for gpu in all_images() {
        let mut metadata = metadata_of(&Layout::pitched(gpu, [10, 10], 4, 1024).unwrap());
        let layout = Layout::exported(gpu, DEVICE_ID, &metadata).unwrap();
        assert_eq!(layout.level(0).region.pitch, 1024);
        assert!(layout.seen_as(Geometry::Planes).is_err());
        assert!(Layout::exported(gpu, DEVICE_ID + 1, &metadata).is_err());
        assert!(Layout::exported(gpu, DEVICE_ID, &metadata[..9]).is_err());
        metadata[2 + 6] |= 1 << 21;
        assert_eq!(
            Layout::exported(gpu, DEVICE_ID, &metadata).is_ok(),
            gpu.compression_is_transparent
        );
    }
}

/// Whatever one or two bits of the metadata are wrong, an accepted image keeps inside its bytes.
#[test]
fn damaged_metadata_is_refused_or_gives_a_sound_layout() {
    for gpu in all_images() {
        let sound = metadata_of(&Layout::linear(gpu, ODD, 4).unwrap());
        for (first, second) in
            (0..320).flat_map(|first| (first..320).step_by(7).map(move |second| (first, second)))
        {
            let mut metadata = sound.clone();
            metadata[first / 32] ^= 1 << (first % 32);
            metadata[second / 32] ^= u32::from(first != second) << (second % 32);
            let Ok(layout) = Layout::exported(gpu, DEVICE_ID, &metadata) else {
                continue;
            };
            for index in 0..layout.shape.levels {
                let Level { size, region } = layout.level(index);
                let [width, height, depth] = size.map(u64::from);
                let end = region.at([width * u64::from(layout.texel_bytes), height - 1, depth - 1]);
                assert!(end.address <= layout.bytes(), "{metadata:08x?}");
            }
        }
    }
}
